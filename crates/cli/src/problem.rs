//! Why one request failed, in a command that goes on to the next.

use ocellus::{Error, nearest};
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Serialize)]
pub struct Problem {
    /// As [`Error::code`], or one of the server's own.
    pub code: &'static str,
    pub message: String,
    /// The field of the request that is at fault.
    #[serde(skip)]
    pub field: Option<String>,
}

/// The options that a request has under OpenAI's names.
const OPENAI_NAMES: [(&str, &str); 5] = [
    ("max_new_tokens", "max_tokens"),
    ("num_return_sequences", "n"),
    ("stop_words", "stop"),
    ("json_schema", "response_format"),
    ("sequence_bias", "logit_bias"),
];

impl Problem {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), field: None }
    }

    /// `complaint` continues a sentence that begins with the field.
    pub fn in_field(field: &str, complaint: &str) -> Self {
        Self::new("invalid_request", format!("{field} {complaint}")).at(field)
    }

    /// If `object`, which is at `field`, lacks the key `wanted` and has one that is close to it.
    pub fn misspelt(object: &Value, field: &str, wanted: &str) -> Option<Self> {
        let fields = object.as_object().filter(|fields| !fields.contains_key(wanted))?;
        let wrong = fields.keys().find(|key| nearest(key, [wanted]).is_some())?;
        Some(Self::in_field(field, &format!("has {wrong:?}; did you mean {wanted}?")))
    }

    pub fn at(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    /// Whether later requests would fail too.
    pub fn is_of_the_device(&self) -> bool {
        matches!(self.code, "device_failed" | "shader_failed")
    }
}

impl From<Error> for Problem {
    fn from(mut error: Error) -> Self {
        // The command's flags reach the library as a config.
        if let Error::Inherited { origin, .. } = &mut error
            && *origin == "the config"
        {
            *origin = "the command's flags";
        }
        let problem = Self::new(error.code(), error.to_string());
        match (&error, error.option()) {
            (Error::UnknownOption(name), _) => problem.at(name),
            (_, Some(own)) => {
                let name = OPENAI_NAMES.iter().find(|(name, _)| *name == own).map_or(own, |(_, theirs)| theirs);
                Self::new(problem.code, problem.message.replacen(own, name, 1)).at(name)
            }
            _ => problem,
        }
    }
}
