//! The checkpoint's chat template, in an environment like transformers'.

use std::sync::Arc;

use minijinja::machinery::{CompiledTemplate, TemplateConfig, eval, make_string_output};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind};
use ocellus_checkpoint::Checkpoint;
use serde_json::{Map, Value, json};

use super::{bounds, meter};
use crate::Error;

const NAME: &str = "chat template";
/// For one prompt. An instruction costs one, and so do 64 bytes, so this is a second of an endless loop or 640 MB of text.
const FUEL: u64 = 10_000_000;
/// More for each message, up to three times as much in all.
const FUEL_PER_MESSAGE: u64 = 10_000;
/// Times the square of their number. Gemma 4's template looks back over all messages at each, which takes 3.5 of this.
const FUEL_PER_PAIR: u64 = 5;
/// The least that a message takes with its role and its marks.
const TOKENS_PER_MESSAGE: usize = 4;
const MAX_RECURSION: usize = 200;
/// What a template may write beyond four times the messages' length. Tokenising takes a hundred times the text's memory.
const MAX_OWN_BYTES: usize = 256 << 10;
const LONGEST_COMPLAINT: usize = 600;

pub struct ChatTemplate {
    environment: Environment<'static>,
    /// Compiled for each prompt, since the instructions borrow it.
    source: String,
    config: TemplateConfig,
    /// Where it was found.
    file: &'static str,
}

impl ChatTemplate {
    /// Returns `None` for a base model, which has no template. `tokenizer_config` is the last place to look.
    pub async fn read(checkpoint: &Checkpoint, tokenizer_config: &Value) -> Result<Option<Self>, Error> {
        if let Some(source) = checkpoint.text("chat_template.jinja").await? {
            return Self::new("chat_template.jinja", &source).map(Some);
        }
        let processor = checkpoint.json("chat_template.json").await?;
        let file = if processor.is_some() { "chat_template.json" } else { "tokenizer_config.json" };
        let source = match &processor.as_ref().unwrap_or(tokenizer_config)["chat_template"] {
            Value::Null => None,
            Value::String(source) => Some(source.as_str()),
            Value::Array(named) => {
                named.iter().find(|each| each["name"] == "default").and_then(|each| each["template"].as_str())
            }
            _ => return Err(Error::invalid_file(file, "its chat_template is not a text")),
        };
        source.map(|source| Self::new(file, source)).transpose()
    }

    /// Tries it on a greeting, so that one that never ends is refused before the weights are read. Any other failure
    /// may be the greeting's fault.
    fn new(file: &'static str, source: &str) -> Result<Self, Error> {
        if source.trim().is_empty() {
            return Err(Error::Template(format!("in {file}, the template is blank; restore it, or remove it")));
        }
        let template = Self::compile(file, source, jiff::Zoned::now).map_err(|error| failed(file, &error))?;
        let tokens = Map::from_iter(["bos_token", "eos_token"].map(|name| (name.to_owned(), json!(""))));
        match template.run(vec![json!({"role": "user", "content": "Hello"})], &tokens, FUEL) {
            Err(error) if is_endless(&error) => Err(failed(file, &error)),
            _ => Ok(template),
        }
    }

    fn compile(file: &'static str, source: &str, now: fn() -> jiff::Zoned) -> Result<Self, minijinja::Error> {
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
        bounds::check_source(source, &syntax)?;
        let mut environment = Environment::new();
        environment.set_recursion_limit(MAX_RECURSION);
        // It would print every variable, unmetered.
        environment.remove_global("debug");
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: &str| -> Result<(), minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message.to_owned()))
        });
        environment.add_function("strftime_now", move |format: &str| {
            jiff::fmt::strtime::format(format, &now())
                .map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string()))
        });
        environment.add_filter("tojson", super::tojson::tojson);
        // Jinja reads every line ending in a template as a newline.
        let source = without_generation_tags(&source.replace("\r\n", "\n"));
        let config =
            TemplateConfig { syntax_config: syntax, default_auto_escape: Arc::new(|_: &str| AutoEscape::None) };
        CompiledTemplate::new(NAME, &source, &config)?;
        Ok(Self { environment, source, config, file })
    }

    /// Whether it looks at a variable.
    pub fn reads(&self, variable: &str) -> bool {
        self.source.contains(variable)
    }

    /// Renders `messages` and the opening of the assistant's turn. The model's `context` bounds the work.
    pub fn render(
        &self,
        messages: Vec<Value>,
        variables: &Map<String, Value>,
        context: usize,
    ) -> Result<String, Error> {
        let (count, may_fit) = (messages.len() as u64, messages.len() <= context / TOKENS_PER_MESSAGE);
        let pairs = if may_fit { count * count } else { 0 };
        let fuel = (FUEL + FUEL_PER_MESSAGE * count).min(3 * FUEL) + FUEL_PER_PAIR * pairs;
        self.run(messages, variables, fuel).map_err(|error| match is_endless(&error) && !may_fit {
            true => Error::InvalidRequest(format!(
                "{count} messages are too many for a context of {context} tokens; leave some out"
            )),
            false => failed(self.file, &error),
        })
    }

    fn run(&self, messages: Vec<Value>, variables: &Map<String, Value>, fuel: u64) -> Result<String, minijinja::Error> {
        let given: usize = messages.iter().map(|message| message.to_string().len()).sum();
        let longest = MAX_OWN_BYTES + 4 * given;
        let mut environment = self.environment.clone();
        environment.set_fuel(Some(fuel));
        meter::add_filters(&mut environment, longest);
        let mut context = variables.clone();
        context.insert("messages".into(), messages.into());
        context.insert("add_generation_prompt".into(), true.into());
        context.extend(["tools", "documents"].map(|name| (name.into(), Value::Null)));

        let CompiledTemplate { mut instructions, mut blocks, .. } =
            CompiledTemplate::new(NAME, &self.source, &self.config)?;
        blocks.values_mut().for_each(meter::insert_charges);
        meter::insert_charges(&mut instructions);
        let (root, mut text) = (minijinja::Value::from(Serde(&context)), String::new());
        eval(&environment, &instructions, root, &blocks, &mut make_string_output(&mut text), AutoEscape::None)?;
        if text.len() > longest {
            return Err(minijinja::Error::new(ErrorKind::OutOfFuel, "the prompt is too long"));
        }
        Ok(text)
    }
}

/// transformers' `generation` block only marks the assistant's text for training, so a block that always runs replaces it.
fn without_generation_tags(source: &str) -> String {
    let rewrite = |(index, piece): (usize, &str)| match piece
        .split_once("%}")
        .filter(|_| index > 0)
        .map(|(tag, _)| tag.trim_matches(['-', '+']).trim())
    {
        Some("generation") => piece.replacen("generation", "if true", 1),
        Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
        _ => piece.to_owned(),
    };
    source.split("{%").enumerate().map(rewrite).collect::<Vec<_>>().join("{%")
}

/// The engine has no kind of error for its limits on sizes and on recursion, and wraps those of an inner template.
fn is_endless(error: &minijinja::Error) -> bool {
    let limits = ["recursion limit exceeded", "range has too many", "repeated string is", "repeated sequence is"];
    error.kind() == ErrorKind::OutOfFuel
        || error.detail().is_some_and(|detail| limits.iter().any(|limit| detail.starts_with(limit)))
        || std::error::Error::source(error).and_then(|inner| inner.downcast_ref()).is_some_and(is_endless)
}

fn failed(file: &str, error: &minijinja::Error) -> Error {
    let cause: String = match is_endless(error) {
        true => "it does not end, or builds far too much text".into(),
        false => error.to_string().chars().take(LONGEST_COMPLAINT).collect(),
    };
    Error::Template(format!("in {file}, {cause}"))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Map, Value};

    const CONTEXT: usize = 131_072;

    #[derive(Deserialize)]
    struct Case {
        template: String,
        messages: Vec<Value>,
        expected: String,
    }

    #[test]
    fn templates_render_as_in_transformers() {
        let cases: Vec<Case> =
            serde_json::from_str(include_str!("../../../../tests/fixtures/answers/templates.json")).unwrap();
        assert!(!cases.is_empty());
        for Case { template, messages, expected } in cases {
            let template = super::ChatTemplate::new("a file", &template).unwrap();
            assert_eq!(template.render(messages, &Map::new(), CONTEXT).unwrap(), expected);
        }
    }

    #[test]
    fn a_template_may_go_over_a_long_conversation_for_each_message() {
        let source = "{% set n = namespace(seen=[]) %}{% for m in messages %}{% set n.seen = n.seen + [m] %}\
            {% for i in range(loop.index0) %}{% if not n.seen %}?{% endif %}{% endfor %}\
            {{ messages[loop.index0].get('content') ~ (messages | length - n.seen | length) }}{% endfor %}";
        let messages = vec![serde_json::json!({"role": "user", "content": "a"}); 1500];
        let expected: String = (0..1500).rev().map(|left| format!("a{left}")).collect();
        let template = super::ChatTemplate::new("a file", source).unwrap();
        assert_eq!(template.render(messages, &Map::new(), CONTEXT).unwrap(), expected);
    }

    /// The loop is as in Gemma 4's template.
    #[test]
    fn the_fuel_follows_a_conversation_that_may_fit_the_context() {
        let source = "{% set n = namespace(found=true) %}{% for m in messages %}{% for j in range(loop.index0) %}\
            {% if not n.found %}?{% endif %}{% endfor %}{{ m.content }}{% endfor %}";
        let messages = vec![serde_json::json!({"role": "user", "content": "a"}); 3500];
        let template = super::ChatTemplate::new("a file", source).unwrap();
        assert_eq!(template.render(messages.clone(), &Map::new(), CONTEXT).unwrap(), "a".repeat(3500));
        let refusal = template.render(messages, &Map::new(), 4096).unwrap_err().to_string();
        assert!(refusal.contains("3500 messages are too many"), "{refusal}");
    }

    /// The templates are not ours to keep, so this runs only when `OCELLUS_SHARED` names their folder.
    #[test]
    fn published_templates_render_as_in_transformers() {
        let Some(shared) = std::env::var_os("OCELLUS_SHARED") else { return };
        let cases: Vec<Value> =
            serde_json::from_str(include_str!("../../../../tests/fixtures/answers/published-templates.json")).unwrap();
        assert!(!cases.is_empty());
        let now = || jiff::civil::date(2026, 1, 15).at(12, 0, 0, 0).to_zoned(jiff::tz::TimeZone::UTC).unwrap();
        for case in cases {
            let file = std::path::Path::new(&shared).join("checkpoints").join(case["file"].as_str().unwrap());
            let text = std::fs::read_to_string(file).unwrap();
            let json: Value = serde_json::from_str(&text).unwrap_or_default();
            let template =
                super::ChatTemplate::compile("a file", json["chat_template"].as_str().unwrap_or(&text), now).unwrap();
            let rendered = template.render(
                case["messages"].as_array().unwrap().clone(),
                case["tokens"].as_object().unwrap(),
                CONTEXT,
            );
            let hash = |text: &String| {
                let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
                digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
            };
            assert_eq!(rendered.as_ref().ok().map(hash).as_deref(), case["sha256"].as_str(), "{case}: {rendered:?}");
        }
    }
}
