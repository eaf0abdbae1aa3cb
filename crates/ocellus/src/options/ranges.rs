//! The values that each kind of option takes.

use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::EarlyStopping;
use super::OptionForm::{self, Document, Switch, Text, Texts};
use crate::Error;

pub struct Range<T> {
    pub form: OptionForm,
    /// Completes "it must be".
    pub text: &'static str,
    holds: fn(&T) -> bool,
}

impl<T: DeserializeOwned + Debug> Range<T> {
    /// One item does for a list, and `50.0` for a whole number.
    pub fn read(&self, name: &'static str, value: &Value) -> Result<T, Error> {
        let whole = value.as_f64().filter(|number| number.fract() == 0.0 && (0.0..1e15).contains(number));
        let spellings = [whole.map(|number| json!(number as u64)), (!value.is_array()).then(|| json!([value]))];
        let read = |value: &Value| T::deserialize(value).ok();
        read(value)
            .or_else(|| spellings.iter().flatten().find_map(read))
            .ok_or_else(|| Error::invalid_option(name, value, self.text))
    }

    pub fn check(&self, name: &'static str, value: Option<&T>) -> Result<(), Error> {
        match value {
            Some(value) if !(self.holds)(value) => Err(Error::invalid_option(name, format!("{value:?}"), self.text)),
            _ => Ok(()),
        }
    }
}

const fn value<T>(placeholder: &'static str, text: &'static str, holds: fn(&T) -> bool) -> Range<T> {
    Range { form: OptionForm::Value(placeholder), text, holds }
}

pub const COUNT: Range<usize> = value("N", "a whole number, 0 or more", |_| true);
pub const POSITIVE_COUNT: Range<usize> = value("N", "a whole number, at least 1", |&count| count > 0);
pub const NGRAM: Range<usize> = value("N", "a whole number between 1 and 64", |count| (1..=64).contains(count));
pub const DRAFT: Range<usize> = value("N", "a whole number between 0 and 64", |&count| count <= 64);
pub const TOP_K: Range<u32> = value("K", "a whole number between 0 and 4294967295", |_| true);
pub const TOP_LOGPROBS: Range<usize> = value("N", "a whole number between 0 and 1000", |&count| count <= 1000);
pub const BUDGET: Range<usize> =
    value("N", "70, 140, 280, 560 or 1120", |count| [70, 140, 280, 560, 1120].contains(count));
pub const SEED: Range<u64> = value("N", "a whole number between 0 and 2^64 - 1", |_| true);

pub const SECONDS: Range<f64> = value("SECONDS", "a finite number, 0 or more", |s| (0.0..=f64::MAX).contains(s));
pub const WINDOW: Range<f64> = value("SECONDS", "a finite number, at least 1", |s| (1.0..=f64::MAX).contains(s));
pub const RATE: Range<f64> = value("N", "a finite number above 0", |&rate| rate > 0.0 && rate.is_finite());
pub const TEMPERATURE: Range<f32> = value("T", "a finite number, 0 or more", |t| (0.0..=f32::MAX).contains(t));
pub const SHARE: Range<f32> = value("P", "between 0 and 1", |share| (0.0..=1.0).contains(share));
pub const POSITIVE_SHARE: Range<f32> = value("P", "above 0 and at most 1", |&share| share > 0.0 && share <= 1.0);
pub const CUTOFF: Range<f32> = value("P", "at least 0 and below 1", |share| (0.0..1.0).contains(share));
/// Beyond these a penalised logit could overflow, which the device would report as damaged weights.
pub const PENALTY: Range<f32> = value("R", "between 0.000001 and 1000000", |r| (1e-6..=1e6).contains(r));
pub const OPENAI_PENALTY: Range<f32> = value("X", "between -2 and 2", |x| (-2.0..=2.0).contains(x));
pub const EXPONENT: Range<f64> = value("X", "between -50 and 50", |x| (-50.0..=50.0).contains(x));
pub const DECAY: Range<(usize, f64)> =
    value("START,FACTOR", "a pair of a whole number and a positive factor, such as [15, 1.6]", |&(_, factor)| {
        factor > 0.0 && factor.is_finite()
    });
pub const REGION: Range<[f64; 4]> =
    value("X1,Y1,X2,Y2", "four numbers x1,y1,x2,y2 with x1 < x2 and y1 < y2", |&[x1, y1, x2, y2]| {
        x1 < x2 && y1 < y2 && (x2 - x1).is_finite() && (y2 - y1).is_finite()
    });

pub const TOKEN: Range<u32> = value("ID", "a token id", |_| true);
pub const TOKENS: Range<Vec<u32>> = value("ID,...", "a token id or a list of them", |_| true);
pub const TOKEN_RUNS: Range<Vec<Vec<u32>>> =
    value("JSON", "a list of runs of one or more token ids, such as [[12], [7, 9]]", |runs| {
        runs.iter().all(|run| !run.is_empty())
    });
pub const BIASES: Range<Vec<(Vec<u32>, f32)>> =
    value("JSON", "a list of pairs of token ids and a bias below infinity, such as [[[7, 9], -2.5]]", |pairs| {
        pairs.iter().all(|(run, bias)| !run.is_empty() && *bias < f32::INFINITY)
    });

pub const EARLY_STOPPING: Range<EarlyStopping> = value("true|false|never", "true, false or \"never\"", |_| true);
pub const SWITCH: Range<bool> = Range { form: Switch, text: "true or false", holds: |_| true };
pub const WORDS: Range<Vec<String>> =
    Range { form: Texts, text: "texts that are not empty", holds: |words| words.iter().all(|word| !word.is_empty()) };
pub const CHOICES: Range<Vec<String>> =
    Range { form: Texts, text: "at least one text", holds: |choices| !choices.is_empty() };
pub const REGEX: Range<String> = Range { form: Text, text: "a regular expression", holds: |_| true };
pub const SCHEMA: Range<Value> = Range { form: Document, text: "a JSON object", holds: |_| true };
