//! What ms-swift's rows add to OpenAI's: lists of media that tags in the text place, and a recorded answer.

use ocellus::{Input, Role};
use serde_json::Value;

use crate::attachment::{Attachment, Location};
use crate::problem::Problem;
use crate::request::{Conversation, Piece};

/// Each kind with the name of its list.
pub const LISTS: [(Input, &str); 3] = [(Input::Image, "images"), (Input::Audio, "audios"), (Input::Video, "videos")];

/// A last message of the assistant is the answer that a data set records, and no part of the question.
pub fn take_labels(conversation: &mut Conversation) -> Option<String> {
    let has_question = conversation.0.len() > 1;
    let answer = conversation.0.pop_if(|turn| has_question && turn.role == Role::Assistant)?;
    let texts = answer.pieces.into_iter().filter_map(|it| if let Piece::Text(text) = it { Some(text) } else { None });
    Some(texts.collect())
}

/// Puts the items of each of the [`LISTS`] in place of its tags. A tag stays text in a row that has no such list.
pub fn place_media(conversation: &mut Conversation, lists: [Option<Value>; 3]) -> Result<(), Problem> {
    for ((kind, name), list) in LISTS.into_iter().zip(lists) {
        let items = match list {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(items)) => items,
            Some(item) => vec![item],
        };
        let attachment = |item: &Value| {
            let location = Location::parse(item.as_str().or(item["path"].as_str())?);
            Some(Piece::Media(Attachment { kind, location }))
        };
        let media: Option<Vec<Piece>> = items.iter().map(attachment).collect();
        let media = media.ok_or_else(|| Problem::in_field(name, "must be a list of paths, URLs or data URLs"))?;
        if !media.is_empty() {
            place(conversation, &format!("<{kind}>"), media).map_err(|cause| Problem::in_field(name, &cause))?;
        }
    }
    Ok(())
}

/// With fewer tags than items, the first items go before the first message of the user.
fn place(conversation: &mut Conversation, tag: &str, media: Vec<Piece>) -> Result<(), String> {
    let count = |piece: &Piece| if let Piece::Text(text) = piece { text.matches(tag).count() } else { 0 };
    let tags: usize = conversation.0.iter().flat_map(|turn| &turn.pieces).map(count).sum();
    let untagged = media.len().checked_sub(tags);
    let untagged = untagged.ok_or_else(|| format!("has {}, and the messages have {tags} {tag} tags", media.len()))?;
    let mut media = media.into_iter();
    let first = conversation.0.iter_mut().find(|turn| turn.role == Role::User).ok_or("needs a message of the user")?;
    first.pieces.splice(0..0, media.by_ref().take(untagged));

    for turn in &mut conversation.0 {
        for piece in std::mem::take(&mut turn.pieces) {
            match piece {
                Piece::Text(text) if text.contains(tag) => {
                    for (index, between) in text.split(tag).enumerate() {
                        turn.pieces.extend(media.by_ref().take(usize::from(index > 0)));
                        turn.pieces.extend((!between.is_empty()).then(|| Piece::Text(between.into())));
                    }
                }
                other => turn.pieces.push(other),
            }
        }
    }
    Ok(())
}
