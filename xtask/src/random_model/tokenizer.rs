//! A byte-level BPE as large as the published tokenizer, so that it costs about as much memory and time to load.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Recipe, expand, read_json, read_json_if_present, vocabulary, write_json};

/// How a byte-level vocabulary spells a space.
const SPACE: char = 'Ġ';

/// Writes `tokenizer.json` to suit the configs in `folder`.
pub fn write(recipe: &Recipe, folder: &Path) -> Result<()> {
    let size = vocabulary(&read_json(&folder.join("config.json"))?)? as usize;
    let special = special_tokens(recipe, &read_json_if_present(&folder.join("tokenizer_config.json"))?, size)?;
    let (ordinary, merges) = ordinary_tokens(size - special.len());

    let ordinary = (0..size).filter(|id| !special.contains_key(id)).zip(ordinary);
    let named = special.iter().map(|(&id, token)| (id, token["content"].as_str().unwrap_or_default().to_owned()));
    let vocabulary: Map<String, Value> = ordinary.chain(named).map(|(id, token)| (token, id.into())).collect();
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let mut tokenizer = json!({
        "version": "1.0",
        "added_tokens": Value::from_iter(special.into_values()),
        "pre_tokenizer": bytes,
        "post_processor": recipe.frame.as_ref().map(|frame| framing(frame, &vocabulary)),
        "decoder": bytes,
        "model": {"type": "BPE", "merges": merges},
    });
    tokenizer["model"]["vocab"] = vocabulary.into();
    write_json(&folder.join("tokenizer.json"), &tokenizer)
}

/// The entries of `added_tokens`, by id. Those that a vocabulary cut to `size` would lose take its last ids.
fn special_tokens(recipe: &Recipe, tokenizer_config: &Value, size: usize) -> Result<BTreeMap<usize, Value>> {
    let mut tokens = BTreeMap::new();
    for (id, token) in tokenizer_config["added_tokens_decoder"].as_object().into_iter().flatten() {
        tokens.insert(id.parse()?, token.clone());
    }
    let plain = json!({"single_word": false, "lstrip": false, "rstrip": false, "normalized": false, "special": true});
    for (&first, run) in &recipe.tokens {
        for (id, content) in (first..).zip(run.split(' ').map(expand).collect::<Result<Vec<_>>>()?.concat()) {
            tokens.entry(id).or_insert_with(|| plain.clone())["content"] = content.into();
        }
    }
    let beyond = tokens.split_off(&size);
    tokens.extend((size - beyond.len()..).zip(beyond.into_values()));
    tokens.iter_mut().for_each(|(&id, token)| token["id"] = id.into());
    Ok(tokens)
}

/// The 256 bytes and then strings of small letters, shortest first, some after a space. Most have two merges.
fn ordinary_tokens(count: usize) -> (Vec<String>, Vec<[String; 2]>) {
    // Bytes that print stand for themselves, and the other 68 are moved past them.
    let bytes = ('!'..='~').chain('¡'..='¬').chain('®'..='\u{143}');
    let (mut tokens, mut merges): (Vec<String>, _) = (bytes.map(String::from).collect(), Vec::new());
    let mut next = 0;
    while tokens.len() < count {
        let (stem, room) = (tokens[next].clone(), count - tokens.len());
        next += 1;
        let Some(first) = stem.chars().next().filter(|&first| first == SPACE || first.is_ascii_lowercase()) else {
            continue;
        };
        let rest = &stem[first.len_utf8()..];
        for letter in ('a'..='z').take(room) {
            tokens.push(format!("{stem}{letter}"));
            merges.push([stem.clone(), letter.into()]);
            merges.extend((!rest.is_empty()).then(|| [first.into(), format!("{rest}{letter}")]));
        }
    }
    (tokens, merges)
}

fn framing(frame: &str, vocabulary: &Map<String, Value>) -> Value {
    let pieces = frame.split(' ').map(|piece| match piece {
        "$" => json!({"Sequence": {"id": "A", "type_id": 0}}),
        token => json!({"SpecialToken": {"id": token, "type_id": 0}}),
    });
    let described =
        |token: &str| (token.to_owned(), json!({"id": token, "ids": [vocabulary.get(token)], "tokens": [token]}));
    let tokens = Value::from_iter(frame.split(' ').filter(|&piece| piece != "$").map(described));
    let pieces = Value::from_iter(pieces);
    json!({"type": "TemplateProcessing", "single": pieces, "pair": pieces, "special_tokens": tokens})
}
