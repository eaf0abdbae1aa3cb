//! The faults of a `tokenizer.json` on which `tokenizers` panics. A browser cannot catch that, so they are found first.

use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tokenizers::normalizers::Precompiled;
use tokenizers::utils::SysRegex;

/// Of the large parts only lengths are kept.
#[derive(Deserialize)]
#[serde(expecting = "a tokenizer")]
struct Outline {
    model: Model,
    normalizer: Option<Value>,
    pre_tokenizer: Option<Value>,
    post_processor: Option<Value>,
    decoder: Option<Value>,
}

#[derive(Deserialize)]
struct Model {
    vocab: Length,
    merges: Option<Vec<Merge>>,
    continuing_subword_prefix: Option<Length>,
}

/// In bytes, of a text or of a vocabulary's longest token. Reading it copies no text.
#[derive(Clone, Copy)]
struct Length(usize);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LengthVisitor)
    }
}

struct LengthVisitor;

impl<'de> Visitor<'de> for LengthVisitor {
    type Value = Length;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a token or a vocabulary")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Length, E> {
        Ok(Length(text.len()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut ids: A) -> Result<Length, A::Error> {
        let mut longest = 0;
        while let Some((Length(length), _)) = ids.next_entry::<Length, IgnoredAny>()? {
            longest = length.max(longest);
        }
        Ok(Length(longest))
    }

    /// A unigram model's vocabulary, which has no merges to be compared with.
    fn visit_seq<A: SeqAccess<'de>>(self, tokens: A) -> Result<Length, A::Error> {
        IgnoredAny.visit_seq(tokens).map(|_| Length(0))
    }
}

/// The lengths of its two tokens. Older files write them as one text, and may have a line that is no merge.
struct Merge(Option<(usize, usize)>);

impl<'de> Deserialize<'de> for Merge {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(MergeVisitor)
    }
}

struct MergeVisitor;

impl<'de> Visitor<'de> for MergeVisitor {
    type Value = Merge;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a pair of tokens")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Merge, E> {
        let pair = text.split_once(' ').filter(|_| !text.starts_with("#version"));
        Ok(Merge(pair.map(|(first, second)| (first.len(), second.len()))))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<Merge, A::Error> {
        let (first, second) = (pair.next_element::<Length>()?, pair.next_element::<Length>()?);
        Ok(Merge(first.zip(second).map(|(first, second)| (first.0, second.0))))
    }
}

pub fn check(file: &str) -> tokenizers::Result<()> {
    let Outline { model, normalizer, pre_tokenizer, post_processor, decoder } = serde_json::from_str(file)?;
    let (longest, prefix) = (model.vocab.0, model.continuing_subword_prefix.map_or(0, |length| length.0));
    let mut merges = model.merges.iter().flatten().filter_map(|merge| merge.0);
    if merges.any(|(first, second)| second < prefix || first + second - prefix > longest) {
        return Err("its merges make tokens that its vocabulary lacks".into());
    }
    // What is put in place of nothing belongs to no part of the text, and only a further replacement can bear that.
    let steps = normalizer.as_ref().map_or(Vec::new(), leaves);
    let only_replaces = pre_tokenizer.is_none() && steps.iter().all(|step| step["type"] == "Replace");
    if !only_replaces && steps.iter().any(|step| matches_nothing(&step["pattern"])) {
        return Err("its normalizer replaces an empty text".into());
    }
    [normalizer, pre_tokenizer, post_processor, decoder].iter().flatten().try_for_each(check_steps)
}

fn leaves(normalizer: &Value) -> Vec<&Value> {
    match normalizer["normalizers"].as_array() {
        Some(steps) => steps.iter().flat_map(leaves).collect(),
        None => vec![normalizer],
    }
}

fn matches_nothing(pattern: &Value) -> bool {
    let regex = pattern["Regex"].as_str().and_then(|regex| SysRegex::new(regex).ok());
    pattern["String"] == "" || regex.is_some_and(|regex| regex.find_iter("").next().is_some())
}

fn check_steps(step: &Value) -> tokenizers::Result<()> {
    let is_defined = |piece: &Value| match piece["SpecialToken"]["id"].as_str() {
        Some(name) => step["special_tokens"][name].is_object(),
        None => piece["Sequence"]["id"] == "A",
    };
    // Steps are told by their fields, since `tokenizers` takes some whatever their `type` says, and even as lists.
    let is_sound = !step.is_array()
        && step["single"].as_array().is_none_or(|pieces| pieces.iter().all(is_defined))
        && (step.get("precompiled_charsmap").is_none() && step["type"] != "Precompiled"
            || serde_json::from_str::<Precompiled>(&step.to_string()).is_ok())
        && step["length"] != 0
        && step["prepend"] != ""
        // The decoder `Strip` reads before the start of a short text.
        && step["stop"].as_u64().is_none_or(|count| count == 0);
    if !is_sound {
        return Err(format!("its {} step cannot be run", step["type"].as_str().unwrap_or("unnamed")).into());
    }
    let lists = step.as_object().into_iter().flat_map(|fields| fields.values()).filter_map(Value::as_array);
    lists.flatten().try_for_each(check_steps)
}
