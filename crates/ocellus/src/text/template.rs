//! The checkpoint's chat template, in an environment like transformers'.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use ocellus_checkpoint::Checkpoint;
use serde_json::{Map, Value};

use crate::Error;

const NAME: &str = "chat template";
/// Template instructions for one prompt: far more than any conversation needs, and a second or so of an endless loop.
const FUEL: u64 = 20_000_000;

pub struct ChatTemplate(Environment<'static>);

impl ChatTemplate {
    /// Returns `None` for a base model, which has no template. `tokenizer_config` is the last place to look.
    pub async fn read(checkpoint: &Checkpoint, tokenizer_config: &Value) -> Result<Option<Self>, Error> {
        if let Some(source) = checkpoint.text("chat_template.jinja").await? {
            return Self::new(&source).map(Some);
        }
        let processor = checkpoint.json("chat_template.json").await?;
        let source = match &processor.as_ref().unwrap_or(tokenizer_config)["chat_template"] {
            Value::Array(named) => {
                named.iter().find(|each| each["name"] == "default").and_then(|each| each["template"].as_str())
            }
            other => other.as_str(),
        };
        source.map(Self::new).transpose()
    }

    fn new(source: &str) -> Result<Self, Error> {
        Self::with_clock(source, jiff::Zoned::now)
    }

    fn with_clock(source: &str, now: fn() -> jiff::Zoned) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failed)?);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| -> Result<(), minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_function("strftime_now", move |format: String| {
            jiff::fmt::strtime::format(format, &now())
                .map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string()))
        });
        environment.add_filter("tojson", super::tojson::tojson);
        // Jinja reads every line ending in a template as a newline.
        environment.add_template_owned(NAME, without_generation_tags(&source.replace("\r\n", "\n"))).map_err(failed)?;
        Ok(Self(environment))
    }

    /// Whether it looks at a variable.
    pub fn reads(&self, variable: &str) -> bool {
        self.0.get_template(NAME).is_ok_and(|template| template.source().contains(variable))
    }

    /// Renders `messages` and the opening of the assistant's turn.
    pub fn render(&self, messages: Vec<Value>, variables: &Map<String, Value>) -> Result<String, Error> {
        let mut context = variables.clone();
        context.insert("messages".into(), messages.into());
        context.insert("add_generation_prompt".into(), true.into());
        context.extend(["tools", "documents"].map(|name| (name.into(), Value::Null)));
        self.0.get_template(NAME).and_then(|template| template.render(Serde(&context))).map_err(failed)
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

fn failed(error: minijinja::Error) -> Error {
    Error::Template(error.to_string())
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Map, Value};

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
            assert_eq!(super::ChatTemplate::new(&template).unwrap().render(messages, &Map::new()).unwrap(), expected);
        }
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
                super::ChatTemplate::with_clock(json["chat_template"].as_str().unwrap_or(&text), now).unwrap();
            let rendered =
                template.render(case["messages"].as_array().unwrap().clone(), case["tokens"].as_object().unwrap());
            let hash = |text: &String| {
                let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
                digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
            };
            assert_eq!(rendered.as_ref().ok().map(hash).as_deref(), case["sha256"].as_str(), "{case}: {rendered:?}");
        }
    }
}
