//! The settings of a processor that change how answers are parsed.

use serde_json::Value;

use crate::TaskError;

/// The phrases that the published processors ban, without their repeats.
const BANNED_PHRASES: &str = "it,I,me,mine,you,your,yours,he,him,his,she,her,hers,they,them,their,theirs,one,oneself,\
    we,us,our,ours,its,myself,yourself,himself,herself,itself,ourselves,yourselves,themselves,this,that,these,those,\
    who,whom,whose,which,what,all,another,any,anybody,anyone,anything,each,everybody,everyone,everything,few,many,\
    nobody,none,several,some,somebody,someone,something,each other,one another,the image,image,images,the,a,an,\
    a group,other objects,lots,a set";

/// What a checkpoint may change about parsing. The default is what the published checkpoints have.
#[derive(Debug, Clone, PartialEq)]
pub struct ParseSettings {
    /// Phrases that phrase grounding drops, in exactly this letter case. They are sorted, with no repeats.
    pub(crate) banned_phrases: Vec<String>,
    /// The share of the picture below which a line of text is dropped.
    pub(crate) smallest_text_area: f64,
}

impl Default for ParseSettings {
    fn default() -> Self {
        Self::new(BANNED_PHRASES.split(',').collect(), 0.0)
    }
}

impl ParseSettings {
    /// Reads a `processor_config.json`. One with no `post_processor_config` gives the default.
    ///
    /// transformers looks for `PATTERN` and `AREA_THRESHOLD` in capitals. The published files spell them in small
    /// letters, so they have no effect there, and have none here.
    ///
    /// # Errors
    /// If a setting is of the wrong type, or `PATTERN` is not the published one.
    pub fn of_processor(config: &Value) -> Result<Self, TaskError> {
        let tasks = section(config, "post_processor_config")?;
        if tasks.is_null() {
            return Ok(Self::default());
        }
        let (grounding, ocr) = (section(tasks, "phrase_grounding")?, section(tasks, "ocr")?);
        let published = format!("(.+?){}", r"<loc_(\d+)>".repeat(8));
        setting(ocr, "PATTERN", "absent, since no other pattern is supported", |value| {
            (*value == published).then_some(())
        })?;
        let banned = setting(grounding, "banned_grounding_tokens", "a list of strings", |value| {
            value.as_array()?.iter().map(Value::as_str).collect()
        })?;
        let area = setting(ocr, "AREA_THRESHOLD", "a number", Value::as_f64)?;
        Ok(Self::new(banned.unwrap_or_default(), area.unwrap_or_default()))
    }

    fn new(mut banned: Vec<&str>, smallest_text_area: f64) -> Self {
        banned.sort_unstable();
        banned.dedup();
        Self { banned_phrases: banned.into_iter().map(String::from).collect(), smallest_text_area }
    }
}

/// An object, or null if it is absent.
fn section<'a>(parent: &'a Value, name: &'static str) -> Result<&'a Value, TaskError> {
    Ok(setting(parent, name, "an object", |value| value.is_object().then_some(value))?.unwrap_or(&Value::Null))
}

fn setting<'a, T>(
    parent: &'a Value,
    name: &'static str,
    allowed: &'static str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<Option<T>, TaskError> {
    let value = parent.get(name).filter(|value| !value.is_null());
    value.map(|value| read(value).ok_or(TaskError::BadSetting { name, allowed })).transpose()
}
