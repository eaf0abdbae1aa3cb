//! Reads a prompt.

use crate::mark::without_tokens;
use crate::region::Region;
use crate::scan::{self, is_space, strip};
use crate::task::Input;
use crate::{Findings, Mark, ParseSettings, Parsed, Shape, Task, TaskError};

/// The longest word in angle brackets that is taken for a mistyped tag.
const LONGEST_TAG: usize = 64;

/// What is asked about one picture.
#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    /// The task, or none for free text.
    pub task: Option<Task>,
    /// What the encoder reads: the task's sentence with its input, or the free text.
    pub text: String,
    /// What the person who asked should be told.
    pub notes: Vec<String>,
    size: (usize, usize),
    region: Option<Shape>,
}

impl Question {
    /// Reads a prompt about a picture of `size`: its width and height when upright.
    ///
    /// A prompt is a task's tag and its input, or free text. A leading tag may be in any letter case; one elsewhere
    /// counts only in capitals. A task about a region takes either `region`, as left, top, right and bottom in pixels,
    /// or `<loc_N>` tokens as its input. A region that passes the picture's edge is cut there, with a note.
    ///
    /// # Errors
    /// If the leading tag is unknown, or the input or the region is missing, unwanted or malformed.
    pub fn read(prompt: &str, region: Option<[f64; 4]>, size: (usize, usize)) -> Result<Question, TaskError> {
        let prompt = with_capital_tag(prompt)?;
        let task = Task::ALL.into_iter().find(|task| prompt.contains(task.tag()));
        if region.is_some() && task.is_none_or(|task| task.input() != Input::Region) {
            return Err(TaskError::UnwantedRegion { task });
        }
        let Some(task) = task else {
            let hint = "the prompt is empty and runs as free text; try a task such as <CAPTION>, <OD> or <OCR>";
            let notes = strip(&prompt).is_empty().then(|| hint.into()).into_iter().collect();
            return Ok(Question { task: None, text: prompt, notes, size, region: None });
        };

        let input = prompt.replace(task.tag(), "");
        let input = strip(&input);
        let (text, note, region) = match task.input() {
            Input::Nothing if strip(&prompt) != task.tag() => return Err(TaskError::UnwantedInput { task }),
            Input::Words if input.is_empty() => return Err(TaskError::MissingInput { task }),
            Input::Nothing | Input::Words => {
                let other = Task::ALL.into_iter().find(|other| input.contains(other.tag()));
                let note = other.map(|other| format!("only one task runs, {task}; {other} is read as plain words"));
                (task.sentence(input), note, None)
            }
            Input::Region => {
                let Region { locations, shape, note } = Region::read(task, input, region, size)?;
                (task.sentence(&locations), note, Some(shape))
            }
        };
        Ok(Question { task: Some(task), text, notes: note.into_iter().collect(), size, region })
    }

    /// Parses the answer as [`Task::parse`] does. The answer to free text has no parsed form.
    pub fn parse(&self, answer: &str, settings: &ParseSettings) -> Option<Parsed> {
        Some(self.task?.parse(answer, self.size, settings))
    }

    /// What to draw: the findings, or the region that was asked about, labelled with what was said of it.
    pub fn marks(&self, parsed: &Parsed) -> Vec<Mark> {
        match (&parsed.findings, &self.region) {
            (Findings::Text(text), Some(region)) => vec![Mark { label: without_tokens(text), shape: region.clone() }],
            (findings, _) => findings.marks(),
        }
    }
}

/// The prompt with its leading tag, if it has one, spelt as transformers wants it.
fn with_capital_tag(prompt: &str) -> Result<String, TaskError> {
    let trimmed = prompt.trim_start_matches(is_space);
    let Some(tag) = leading_tag(trimmed) else { return Ok(prompt.into()) };
    match Task::ALL.into_iter().find(|task| task.tag().eq_ignore_ascii_case(tag)) {
        Some(task) => Ok(format!("{task}{}", &trimmed[tag.len()..])),
        None => Err(TaskError::UnknownTag { tag: tag.into() }),
    }
}

fn leading_tag(prompt: &str) -> Option<&str> {
    let (word, _) = prompt.strip_prefix('<')?.split_once('>')?;
    let is_word = word.starts_with(|first: char| first.is_ascii_alphabetic())
        && word.chars().all(|character| character.is_ascii_alphanumeric() || "_- ".contains(character));
    (is_word && word.len() <= LONGEST_TAG && scan::location(prompt).is_none()).then(|| &prompt[..word.len() + 2])
}
