//! Giving messages to the chat template in the form that it expects.

use ocellus_models::{Content, Markup};
use serde_json::{Value, json};

use crate::model::Loaded;
use crate::text::Shield;
use crate::{Error, Message, Options, Part, Role};

/// What keeps the messages' text from becoming control tokens.
pub fn shield<'a>(model: &'a Loaded, messages: &[Message], options: &Options) -> Result<Shield<'a>, Error> {
    let mut controls: Vec<&str> = placeholders(model).collect();
    if options.allow_control_tokens != Some(true) {
        controls.extend(model.tokenizer.control_tokens());
        controls.extend(model.network.markup.iter().flat_map(|markup| markup.markers.iter().copied()));
    }
    Shield::new(controls.into_iter(), messages.iter().flat_map(|message| &message.parts).filter_map(Part::as_text))
}

/// These stay text even where control tokens are allowed, since no embedding would take their place.
pub fn placeholders(model: &Loaded) -> impl Iterator<Item = &str> {
    model.network.markup.iter().flat_map(|markup| &markup.placeholders).map(|(_, text)| text.as_str())
}

/// A text model's template takes a message's content as one string, and the others' as their markup says.
pub fn render(model: &Loaded, messages: &[Message], shield: &Shield, options: &Options) -> Result<String, Error> {
    let joined = |parts: &[Part]| Some(shield.cover(&parts.iter().map(Part::as_text).collect::<Option<String>>()?));
    let listed = |part: &Part| match part {
        Part::Text(text) => json!({"type": "text", "text": shield.cover(text)}),
        media => json!({"type": media.input().name()}),
    };
    let inline = |markup: &Markup, after: &str, run: &[Part]| {
        joined(run).unwrap_or_else(|| [markup.placeholder(run[0].input()).unwrap_or_default(), after].concat())
    };
    let content = |Message { parts, .. }: &Message| -> Value {
        match (model.network.markup.as_ref(), joined(parts)) {
            (Some(markup @ Markup { content: Content::Inline(after), .. }), _) => {
                let runs = parts.chunk_by(|one, next| one.as_text().and(next.as_text()).is_some());
                runs.map(|run| inline(markup, after, run)).collect::<String>().into()
            }
            (Some(Markup { content: Content::Parts, .. }), _) | (_, None) => parts.iter().map(listed).collect(),
            (_, Some(text)) => text.into(),
        }
    };
    if let Some(template) = &model.template {
        let messages = messages.iter().map(|message| json!({"role": message.role, "content": content(message)}));
        let mut variables = model.tokenizer.named_tokens().clone();
        variables.extend(options.enable_thinking.map(|on| ("enable_thinking".into(), on.into())));
        return template.render(messages.collect(), &variables, model.context());
    }
    let only_text = if let [only @ Message { role: Role::User, .. }] = messages { joined(&only.parts) } else { None };
    only_text.ok_or_else(|| {
        Error::InvalidRequest(format!(
            "{} has no chat template, so it can only continue one piece of text; use an instruction-tuned model for a system prompt, media or several turns",
            model.name
        ))
    })
}
