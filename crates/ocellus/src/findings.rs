//! What an answer says about places in its picture, as data and as marks to draw.

use ocellus_checkpoint::Checkpoint;
use ocellus_models::{Boxes, Family};
use ocellus_tasks::{Mark, ParseSettings, Parsed, Question, Task, qwen_marks};

use crate::model::Loaded;
use crate::{Error, FinishReason, Part, Sequence};

/// How the answers to one prompt are read.
#[derive(Default)]
pub enum Reading {
    #[default]
    AsText,
    /// By Florence-2's task, if the question has one.
    ByTask(Question),
    /// For Qwen2-VL's corners, in a picture of this width and height.
    ByCorners((usize, usize)),
}

/// What the checkpoint's processor says about parsing.
pub async fn read_settings(checkpoint: &Checkpoint, family: Family) -> Result<ParseSettings, Error> {
    const FILE: &str = "processor_config.json";
    if family.boxes != Some(Boxes::Tasks) {
        return Ok(ParseSettings::default());
    }
    let processor = checkpoint.json(FILE).await?.unwrap_or_default();
    ParseSettings::of_processor(&processor).map_err(|error| Error::invalid_file(FILE, error))
}

/// Parsed data does not show that it is incomplete.
pub fn cut_off_note(answer: &Sequence) -> Option<String> {
    let cause = match answer.finish_reason {
        FinishReason::Stop => return None,
        FinishReason::Length => "max_new_tokens or the model's own limit",
        FinishReason::Time => "max_time",
        FinishReason::Cancelled => "cancelling",
    };
    let (tokens, rest) = (answer.token_ids.len(), "the result has only what came before");
    answer.parsed.as_ref().map(|_| format!("the answer was cut off after token {tokens}, by {cause}; {rest}"))
}

impl Reading {
    /// For a prompt with these images, videos and recordings. With several, nothing says which one a box is in.
    pub fn of_media(model: &Loaded, media: &[&Part]) -> Self {
        match (model.boxes, media) {
            (Some(Boxes::Corners), [Part::Image(image)]) => Self::ByCorners((image.width(), image.height())),
            _ => Self::AsText,
        }
    }

    pub fn task(&self) -> Option<Task> {
        if let Self::ByTask(question) = self { question.task } else { None }
    }

    /// The reference parses the text with its control tokens. Where a stop word has `trimmed` it, only the text counts.
    pub fn parse(&self, model: &Loaded, answer: &Sequence, trimmed: bool) -> Result<Option<Parsed>, Error> {
        let Self::ByTask(question) = self else { return Ok(None) };
        let text = if trimmed { answer.text.clone() } else { model.tokenizer.decode_all(&answer.token_ids)? };
        Ok(question.parse(&text, &model.parse_settings))
    }

    pub fn marks(&self, model: &Loaded, answer: &Sequence) -> Result<Vec<Mark>, Error> {
        Ok(match (self, &answer.parsed) {
            (Self::ByTask(question), Some(parsed)) => question.marks(parsed),
            (Self::ByCorners(size), _) => qwen_marks(&model.tokenizer.decode_all(&answer.token_ids)?, *size),
            _ => Vec::new(),
        })
    }
}
