//! One request of a batch, and how it is read.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use ocellus::{Options, Role};
use serde_json::{Map, Value};

use super::swift;
use crate::attachment::{Attachment, Location};
use crate::files;
use crate::problem::Problem;
use crate::request::{Conversation, Defaults, Piece, Prepared, Turn, is_setting, read_settings};

/// The fields that identify a row to its author, and are repeated as they are.
const IDS: [&str; 2] = ["id", "custom_id"];

/// The other fields that a row may have, beside settings.
pub const FIELDS: [&str; 6] = ["messages", "images", "audios", "videos", "custom_id", "body"];

pub struct Row {
    pub origin: Origin,
    pub key: String,
    pub content: Content,
}

#[derive(Clone)]
pub enum Origin {
    /// Counted from 1. In a JSON array, the place of the item.
    Line(usize),
    /// A path from the folder, with `/` between its parts.
    File(String),
}

pub enum Content {
    /// The text of an object, and the folder that its paths may start from.
    Json(Vec<u8>, Arc<Path>),
    /// A file, and the prompt.
    Media(Attachment, Arc<str>),
    Unreadable(String),
}

/// What the output says about a row, whether or not it is answered.
pub struct Heading {
    pub origin: Origin,
    pub key: String,
    pub fields: Map<String, Value>,
}

impl Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::File(name) => formatter.write_str(name),
        }
    }
}

impl Row {
    pub fn prepare(self, defaults: &Defaults) -> (Heading, Result<Prepared, Problem>) {
        let mut fields = Map::new();
        let parsed = match self.content {
            Content::Json(text, folder) => parse(&text, &folder, &mut fields),
            Content::Media(attachment, prompt) => {
                let text = (!prompt.is_empty()).then(|| Piece::Text(prompt.to_string()));
                let pieces = [Piece::Media(attachment)].into_iter().chain(text).collect();
                Ok((Conversation(vec![Turn { role: Role::User, pieces }]), Options::default()))
            }
            Content::Unreadable(cause) => Err(Problem::new("io", cause)),
        };
        let prepared = parsed.and_then(|(conversation, options)| defaults.prepare(conversation, options));
        (Heading { origin: self.origin, key: self.key, fields }, prepared)
    }
}

/// Fills the `heading` as far as the row can be read.
pub(super) fn parse(
    text: &[u8],
    folder: &Path,
    heading: &mut Map<String, Value>,
) -> Result<(Conversation, Options), Problem> {
    crate::limits::get().check_request(text.len())?;
    let mut row: Map<String, Value> = ocellus::parse_json(text).map_err(|error| {
        Problem::new("invalid_json", format!("it is not a JSON object: {error}").replace(" line 1 column", " column"))
    })?;
    heading.extend(IDS.iter().filter_map(|name| row.shift_remove_entry(*name)));
    // OpenAI's batch files wrap each request.
    if let Some(Value::Object(body)) = row.get("body").filter(|_| !row.contains_key("messages")).cloned() {
        row.retain(|name, _| !["method", "url", "body"].contains(&name.as_str()));
        row.extend(body);
    }
    let messages = row.shift_remove("messages");
    let media = swift::LISTS.map(|(_, name)| row.shift_remove(name));
    let (settings, data): (Map<_, _>, Map<_, _>) = row.into_iter().partition(|(name, _)| is_setting(name));
    if !data.is_empty() {
        heading.insert("data".into(), data.into());
    }

    let mut conversation = Conversation::parse(messages.as_ref())?;
    if let Some(labels) = swift::take_labels(&mut conversation) {
        heading.insert("labels".into(), labels.into());
    }
    swift::place_media(&mut conversation, media)?;
    let mut names = Vec::new();
    for Attachment { location, .. } in conversation.attachments() {
        if !matches!(location, Location::Base64(_)) {
            names.push(location.to_string());
        }
        if let Location::File(path) = location {
            if let (Ok(here), Ok(beside)) = (path.canonicalize(), folder.join(&*path).canonicalize())
                && here != beside
            {
                let cause = "is both in the working folder and beside the input; run from the folder that is meant";
                return Err(Problem::new("invalid_request", format!("{} {cause}", path.display())));
            }
            *path = files::locate(path, folder);
        }
    }
    if !names.is_empty() {
        heading.insert("files".into(), names.into());
    }
    Ok((conversation, read_settings(&settings)?))
}
