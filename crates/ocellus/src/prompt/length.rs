//! Refusing a prompt that cannot fit, before much is spent on it.

use ocellus_models::ModelError;

use crate::model::Loaded;
use crate::{Error, Message, Part};

/// Tokenising takes some hundred bytes of memory for each of text, so a long text is counted a slice at a time.
const SLICE_BYTES: usize = 1 << 16;
/// A template may drop text, such as earlier thoughts. Up to so many contexts, the whole prompt is counted exactly.
const MARGIN: usize = 4;

/// Costs no more than tokenising a few contexts, however long the messages are.
pub fn check_text(model: &Loaded, messages: &[Message]) -> Result<(), Error> {
    let texts = || messages.iter().flat_map(|message| &message.parts).filter_map(Part::as_text);
    let context = model.context();
    let most = context.saturating_mul(MARGIN);
    if texts().map(|text| text.len() + 1).sum::<usize>() <= most.max(SLICE_BYTES) {
        return Ok(());
    }
    let mut tokens = 0;
    for mut rest in texts() {
        loop {
            let (slice, later) = rest.split_at(rest.floor_char_boundary(SLICE_BYTES));
            tokens += model.tokenizer.encode_text(slice)?.len().max(1);
            if tokens > most {
                return Err(Error::PromptFarTooLong { context });
            }
            rest = later;
            if rest.is_empty() {
                break;
            }
        }
    }
    Ok(())
}

/// Where it is the limit `context` that leaves no room, and not the model, the error says so.
pub fn blame_limit(model: &Loaded, error: Error) -> Error {
    if model.context() == model.network.decoder.context(&model.device) {
        return error;
    }
    let found = match error {
        Error::PromptTooLong { tokens, .. } => format!("the prompt and an answer need {} tokens or more", tokens + 1),
        Error::SourceTooLong { tokens, .. } => format!("the prompt has {tokens} tokens"),
        Error::PromptFarTooLong { context } => format!("the prompt has more than {context} tokens"),
        Error::Model(ModelError::MediaTooLong { tokens, .. }) => format!("an image or a video becomes {tokens} tokens"),
        other => return other,
    };
    Error::LimitExceeded { name: "context", found, limit: model.limits.context }
}
