"""The chat templates of the tiny checkpoints."""

# Supplies a system message when the conversation has none.
CHATML = (
    "{% if messages[0]['role'] != 'system' %}{{ '<|im_start|>system\nYou are tiny.<|im_end|>\n' }}{% endif %}"
    "{% for turn in messages %}"
    "{{ '<|im_start|>' + turn['role'] + '\n' + turn['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)

# Emits the BOS itself, trims what the user wrote, and leans on trim_blocks, lstrip_blocks and Python's methods.
ROLE_TOKENS = """\
{% set state = namespace(system='') %}
{{ bos_token }}
{%- for turn in messages %}
    {% if turn.role == 'system' %}
        {% set state.system = turn.content.strip() + '\\n\\n' %}
    {% elif turn.role in ['user', 'assistant'] %}
<|{{ turn.role }}|> {{ state.system }}{{ turn.get('content') | trim }}<|end|>
        {% set state.system = '' %}
    {% else %}
        {{ raise_exception('unknown role: ' + turn.role) }}
    {% endif %}
{% endfor %}
{% if add_generation_prompt %}
<|assistant|>
{%- endif %}"""

# Stands in tokenizer_config.json where another file holds the template that must win.
OVERRIDDEN = "{{ raise_exception('the template in tokenizer_config.json is overridden by a file of its own') }}"

# Takes a message's content as a string or as a list of parts.
PARTS = (
    "{{ bos_token }}{% for turn in messages %}"
    "{% set parts = [{'type': 'text', 'text': turn.content}] if turn.content is string else turn.content %}"
    "{{ turn.role | capitalize }}:{{ ' ' if parts[0].type == 'text' else '' }}"
    "{% for part in parts %}{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}"
    "<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)
