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

# Walks a message's parts, so that a list passed as a string, or the reverse, gives another prompt.
CHATML_WITH_MEDIA = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nYou are tiny.<|im_end|>\n{% endif %}"
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
    "{% for part in turn.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|' + part.type + '_pad|><|vision_end|>' }}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

# The markers are ordinary text, and a system message joins the first question.
INST = (
    "{{ bos_token }}{% set system = messages[0].content + '\n\n' if messages[0].role == 'system' else '' %}"
    "{% for turn in messages if turn.role != 'system' %}"
    "{% if turn.role == 'user' %}[INST] {{ system if loop.first else '' }}{{ turn.content }} [/INST]"
    "{% else %}{{ turn.content + eos_token }}{% endif %}"
    "{% endfor %}"
)

# Only a user's message may be a list of parts.
INST_WITH_IMAGES = (
    "{{ bos_token }}{% if messages[0].role != 'system' %}[SYSTEM_PROMPT]You are tiny.[/SYSTEM_PROMPT]{% endif %}"
    "{% for turn in messages %}"
    "{% if turn.role == 'system' %}{{ '[SYSTEM_PROMPT]' + turn.content + '[/SYSTEM_PROMPT]' }}"
    "{% elif turn.role == 'assistant' %}{{ turn.content + eos_token }}"
    "{% elif turn.content is string %}[INST]{{ turn.content }}[/INST]"
    "{% else %}[INST]{% for part in turn.content %}{{ '[IMG]' if part.type == 'image' else part.text }}{% endfor %}"
    "[/INST]{% endif %}"
    "{% endfor %}"
)


def framed(opening: str, closing: str) -> str:
    """Each message between two strings, the first of which has `{}` for the role."""
    before, after = opening.split("{}")
    macro = "{% macro header(role) %}{{ '" + before + "' + role + '" + after + "' }}{% endmacro %}"
    turns = "{% for turn in messages %}{{ header(turn.role) + turn.content + '" + closing + "' }}{% endfor %}"
    return macro + turns + "{{ header('assistant') if add_generation_prompt else '' }}"
