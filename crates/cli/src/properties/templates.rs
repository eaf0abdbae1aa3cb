//! Chat templates. A load compiles one and tries it on a greeting before it looks for weights, so none are given.

use std::fs;
use std::sync::LazyLock;

use ocellus::{CheckpointError, DeviceChoice, Error, Loader, block_on};
use ocellus_fuzz::{MemorySource, Parser, root, texts};

const FILE: &str = "chat_template.jinja";

pub const TEMPLATE: Parser = Parser {
    name: "template",
    seeds: || {
        texts(&[
            "{% for m in messages %}\n{% if m.role == 'user' %}{{ bos_token + m['content'].strip() }}\n\
                {% elif m.tools %}{{ raise_exception('no') }}{% else %}{% break %}{% endif %}{% endfor %}",
            "{% generation %}{{ messages | tojson(indent=2, sort_keys=true) }}{%- endgeneration -%}{# a note #}",
            "{% macro m(v, n) %}{{ m([v, v], n - 1) if n else v }}{% endmacro %}{{ m({'a': 'b' * 3}, 2) }}",
            "{% set s = namespace(x=[]) %}{% for i in range(3) %}{% set s.x = s.x + [i] %}{% endfor %}\n\
                {{ s.x[::-1] | join(', ') ~ strftime_now('%d %b %Y') }}",
        ])
    },
    rounds: 500,
    property: a_template_ends_or_is_refused_by_name,
};

static SOURCE: LazyLock<MemorySource> = LazyLock::new(|| {
    let read = |file: &str| fs::read(root().join("tests/fixtures/tiny-llama").join(file)).unwrap();
    ["config.json", "tokenizer.json"].into_iter().fold(MemorySource::default(), |all, file| all.with(file, &read(file)))
});

fn is_taken(template: &[u8]) -> bool {
    let source = SOURCE.clone().with(FILE, template);
    match block_on(Loader::new().device(DeviceChoice::Cpu).load_from(Box::new(source))).err().unwrap() {
        Error::Checkpoint(CheckpointError::NoWeights { .. }) => true,
        error => {
            let message = error.to_string();
            assert!(message.contains(FILE) && message.chars().count() < 1000, "{message}");
            false
        }
    }
}

fn a_template_ends_or_is_refused_by_name(input: &[u8]) -> Option<()> {
    is_taken(input).then_some(())?;
    // Zeros and marks would leave the encoding in doubt.
    let text = str::from_utf8(input).ok().filter(|text| !text.contains(['\0', '\r', '\u{feff}']))?;
    assert!(is_taken(text.replace('\n', "\r\n").as_bytes()), "it is refused with other line endings");
    Some(())
}
