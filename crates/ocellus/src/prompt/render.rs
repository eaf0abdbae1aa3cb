//! Giving messages to the chat template in the form that it expects.

use serde_json::{Value, json};

use crate::model::Loaded;
use crate::text::Shield;
use crate::{Error, Message, Part, Role};

/// A text model's template takes a message's content as one string, and a vision model's as a list of parts.
pub fn render(model: &Loaded, messages: &[Message], shield: &Shield) -> Result<String, Error> {
    let takes_strings = model.network.vision.as_ref().is_none_or(|vision| vision.preprocessor.markup().takes_strings);
    let joined =
        |message: &Message| Some(shield.cover(&message.parts.iter().map(Part::as_text).collect::<Option<String>>()?));
    let listed = |part: &Part| match part {
        Part::Text(text) => json!({"type": "text", "text": shield.cover(text)}),
        Part::Image(_) => json!({"type": "image"}),
        Part::Video(_) => json!({"type": "video"}),
    };
    let content = |message: &Message| -> Value {
        joined(message)
            .filter(|_| takes_strings)
            .map_or_else(|| message.parts.iter().map(listed).collect(), Value::from)
    };
    if let Some(template) = &model.template {
        let messages = messages.iter().map(|message| json!({"role": message.role, "content": content(message)}));
        return template.render(messages.collect(), model.tokenizer.named_tokens());
    }
    let only_text = if let [only @ Message { role: Role::User, .. }] = messages { joined(only) } else { None };
    only_text.ok_or_else(|| {
        Error::InvalidRequest(format!(
            "{} has no chat template, so it can only continue one piece of text; use an instruction-tuned model for a system prompt, images or several turns",
            model.name
        ))
    })
}
