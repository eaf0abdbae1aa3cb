"""What transformers' template environment adds to Jinja's, or does differently."""

from transformers.utils.chat_template_utils import render_jinja_template

from files import ANSWERS, Json, write_lines

MESSAGES: list[Json] = [
    {"role": "user", "content": "a <b> & 'c' \"d\"\n\u00e9"},
    {"role": "assistant", "content": [{"type": "text", "text": ""}, [], {}]},
]

TEMPLATES = [
    "{{ messages | tojson }}",
    "{{ messages | tojson(indent=2, sort_keys=true) }}",
    "{{ messages | tojson(ensure_ascii=False, separators=(',', ':')) }}",
    "generation {% for m in messages %}\n  {% generation %}\n{{ m.role }} {%- endgeneration -%} .{% endfor %}",
    "{% for m in messages %}\r\n{{ m.role }}\r\n{% break %}{% endfor %}{{ tools is none }}\n",
]


def write_all() -> None:
    def render(template: str) -> str:
        return str(render_jinja_template([MESSAGES], chat_template=template, add_generation_prompt=True)[0][0])

    cases = [{"template": template, "messages": MESSAGES, "expected": render(template)} for template in TEMPLATES]
    write_lines(ANSWERS / "templates.json", cases)
