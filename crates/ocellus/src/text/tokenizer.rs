//! The checkpoint's tokenizer. Only this file knows the `tokenizers` crate.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ocellus_checkpoint::Checkpoint;
use ocellus_models::{Boxes, Family};
use ocellus_tasks::{added_tokens, is_location};
use serde_json::{Map, Value};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{
    AddedToken, DecoderWrapper, Model, NormalizerWrapper, OffsetReferential, OffsetType, PreTokenizedString,
    PreTokenizer, Token,
};

use super::{Shield, soundness};
use crate::Error;

const FILE: &str = "tokenizer.json";

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// The text of each named token, such as `bos_token`, as templates use them.
    named: Map<String, Value>,
    /// The tokens that an answer's text leaves out.
    special_ids: HashSet<u32>,
    /// Florence-2's added tokens. An answer's text keeps them, and of them a user can write the locations.
    task_ids: HashSet<u32>,
    /// Tokens spell bytes in GPT-2's alphabet, where otherwise they spell text or name one byte.
    byte_level: bool,
}

impl Tokenizer {
    /// `config` is the contents of `tokenizer_config.json`.
    pub async fn read(checkpoint: &Checkpoint, config: &Value, family: Family) -> Result<Self, Error> {
        let file = checkpoint.required_text(FILE).await?;
        soundness::check(&file).map_err(invalid)?;
        let mut inner: tokenizers::Tokenizer = contained(|| file.parse())?;
        // Some files keep the truncation and padding of their training run.
        inner.with_padding(None).with_truncation(None).map_err(invalid)?;
        if !family.ignores_tokenizer_class {
            apply_class(&mut inner, config)?;
        }
        // The config's added tokens and their flags win over the file's.
        let mut listed: Vec<(u32, AddedToken)> =
            config["added_tokens_decoder"].as_object().into_iter().flatten().filter_map(added_token).collect();
        listed.sort_by_key(|(id, _)| *id);
        contained(|| inner.add_tokens(listed.into_iter().map(|(_, token)| token)))?;
        let task_ids = if family.boxes == Some(Boxes::Tasks) { add_task_tokens(&mut inner)? } else { HashSet::new() };

        let map = checkpoint.json("special_tokens_map.json").await?.unwrap_or_default();
        let entries = [&map, config].into_iter().filter_map(Value::as_object).flatten();
        let named = entries
            .filter(|(name, _)| name.ends_with("_token"))
            .filter_map(|(name, token)| Some((name.clone(), token.as_str().or(token["content"].as_str())?.into())))
            .collect();
        let added = inner.get_added_vocabulary().get_added_tokens_decoder();
        let special_ids =
            added.iter().filter(|(id, token)| token.special && !task_ids.contains(id)).map(|(id, _)| *id).collect();
        let byte_level = inner.get_decoder().is_some_and(is_byte_level);
        Ok(Self { inner, named, special_ids, task_ids, byte_level })
    }

    pub fn named_tokens(&self) -> &Map<String, Value> {
        &self.named
    }

    pub fn named(&self, name: &str) -> Option<&str> {
        self.named.get(name)?.as_str()
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// The texts that must not come from a user: the special tokens and, even if not marked so, the named ones
    /// and those that are spelt like one, as Phi's `<|tool|>` and `</s>`.
    pub fn control_tokens(&self) -> impl Iterator<Item = &str> {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder().iter();
        let is_named = |text: &str| self.named.values().any(|name| name == text);
        let looks_special = |text: &str| text.starts_with("<|") || text.ends_with("|>") || text == "</s>";
        let is_control = move |(id, token): &(&u32, &AddedToken)| match self.task_ids.contains(id) {
            true => !is_location(&token.content),
            false => token.special || is_named(&token.content) || looks_special(&token.content),
        };
        added.filter(is_control).map(|(_, token)| token.content.as_str())
    }

    /// Tokenises a prompt whose users' text `shield` has covered. `framed` adds what the tokenizer puts around a text.
    pub fn encode(&self, prompt: &str, shield: &Shield, framed: bool) -> Result<Vec<u32>, Error> {
        let mut pieces = contained(|| {
            Ok(self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), prompt))
        })?;
        self.refuse_lookalikes(prompt, &pieces, shield)?;
        contained(|| {
            pieces.normalize(|text| {
                text.map(|c| shield.uncover(c));
                Ok(())
            })?;
            if let Some(pre_tokenizer) = self.inner.get_pre_tokenizer() {
                pre_tokenizer.pre_tokenize(&mut pieces)?;
            }
            pieces.tokenize(|text| self.tokenize_as_text(text.get(), shield))?;
            let encoding = pieces.into_encoding(None, 0, OffsetType::None)?;
            Ok(self.inner.post_process(encoding, None, framed)?.get_ids().to_vec())
        })
    }

    /// Tokenises a user's text on its own.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>, Error> {
        let shield = Shield::new(self.control_tokens(), [text].into_iter())?;
        self.encode(&shield.cover(text), &shield, false)
    }

    /// Tokenises a text on its own, with the control tokens that it spells, but for the `reserved` ones.
    pub fn encode_trusted<'a>(&self, text: &str, reserved: impl Iterator<Item = &'a str>) -> Result<Vec<u32>, Error> {
        let shield = Shield::new(reserved, [text].into_iter())?;
        self.encode(&shield.cover(text), &shield, false)
    }

    /// A normaliser can make a control token out of other characters, such as full-width ones. No template spells one so.
    fn refuse_lookalikes(&self, prompt: &str, pieces: &PreTokenizedString, shield: &Shield) -> Result<(), Error> {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        for (_, (start, end), tokens) in pieces.get_splits(OffsetReferential::Original, OffsetType::Byte) {
            let Some(token) = tokens.iter().flatten().find_map(|token| added.get(&token.id)) else { continue };
            let (typed, control) = (prompt.get(start..end).unwrap_or_default(), &token.content);
            if shield.is_control(control) && !typed.contains(control) {
                return Err(Error::InvalidRequest(format!(
                    "this model's tokenizer reads {typed:?} as the control token {control}; write it another way"
                )));
            }
        }
        Ok(())
    }

    /// Some vocabularies can reach a control token from plain text. It is then spelt a character at a time.
    fn tokenize_as_text(&self, text: &str, shield: &Shield) -> tokenizers::Result<Vec<Token>> {
        let model = self.inner.get_model();
        let mut tokens = Vec::new();
        for token in model.tokenize(text)? {
            match text.get(token.offsets.0..token.offsets.1).filter(|typed| shield.is_control(typed)) {
                Some(typed) => {
                    for c in typed.chars() {
                        tokens.extend(model.tokenize(c.encode_utf8(&mut [0; 4]))?);
                    }
                }
                None => tokens.push(token),
            }
        }
        Ok(tokens)
    }

    /// Whether a token adds to the text of an answer. A model can have more ids than its tokenizer.
    pub fn is_text(&self, id: u32) -> bool {
        !self.special_ids.contains(&id) && self.inner.id_to_token(id).is_some()
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String, Error> {
        self.decode_all(&ids.iter().copied().filter(|&id| self.is_text(id)).collect::<Vec<_>>())
    }

    /// With the control tokens.
    pub fn decode_all(&self, ids: &[u32]) -> Result<String, Error> {
        contained(|| self.inner.decode(ids, false))
    }

    /// The byte that a token such as `<0xE2>` names, in tokenizers that fall back to those.
    pub fn fallback_byte(&self, id: u32) -> Option<u8> {
        let token = self.inner.id_to_token(id).filter(|token| !self.byte_level && token.len() == 6)?;
        u8::from_str_radix(token.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
    }

    /// The bytes that a token stands for, which need not be whole characters.
    pub fn bytes(&self, id: u32) -> Vec<u8> {
        let token = self.inner.id_to_token(id).unwrap_or_default();
        if self.inner.get_added_vocabulary().get_added_tokens_decoder().contains_key(&id) {
            token.into_bytes()
        } else if self.byte_level {
            token.chars().map(byte_of).collect::<Option<_>>().unwrap_or_else(|| token.into_bytes())
        } else {
            self.fallback_byte(id).map_or_else(|| token.replace('\u{2581}', " ").into_bytes(), |byte| vec![byte])
        }
    }
}

fn added_token((id, entry): (&String, &Value)) -> Option<(u32, AddedToken)> {
    let flag = |name: &str| entry[name] == true;
    let token = AddedToken::from(entry["content"].as_str()?, flag("special"))
        .single_word(flag("single_word"))
        .lstrip(flag("lstrip"))
        .rstrip(flag("rstrip"))
        .normalized(entry["normalized"].as_bool().unwrap_or(!flag("special")));
    Some((id.parse().ok()?, token))
}

/// Microsoft's files leave these to its Python code, and have no placeholder for the image. Returns the ids of all but that.
fn add_task_tokens(tokenizer: &mut tokenizers::Tokenizer) -> Result<HashSet<u32>, Error> {
    let of_tasks = added_tokens().filter(|_| tokenizer.token_to_id("<loc_0>").is_none());
    let missing = of_tasks.chain(["<image>".into()]).filter(|token| tokenizer.token_to_id(token).is_none());
    let missing: Vec<AddedToken> = missing.map(|token| AddedToken::from(token, true)).collect();
    contained(|| tokenizer.add_tokens(missing))?;
    Ok(added_tokens().filter_map(|token| tokenizer.token_to_id(&token)).collect())
}

/// transformers builds the first steps of some classes anew, whatever the file says.
fn apply_class(tokenizer: &mut tokenizers::Tokenizer, config: &Value) -> Result<(), Error> {
    let add_prefix_space = config["add_prefix_space"].as_bool();
    match config["tokenizer_class"].as_str().unwrap_or_default().trim_end_matches("Fast") {
        "GPT2Tokenizer" | "BartTokenizer" | "RobertaTokenizer" => {
            tokenizer.with_pre_tokenizer(Some(ByteLevel::default().add_prefix_space(add_prefix_space == Some(true))));
        }
        "LlamaTokenizer" if !tokenizer.get_decoder().is_some_and(is_byte_level) => {
            let scheme = match (add_prefix_space, config["legacy"] == true) {
                (Some(false), _) => PrependScheme::Never,
                (_, true) => PrependScheme::Always,
                (_, false) => PrependScheme::First,
            };
            tokenizer.with_normalizer(None::<NormalizerWrapper>).map_err(invalid)?;
            tokenizer.with_pre_tokenizer(Some(Metaspace::new('\u{2581}', scheme, false)));
        }
        _ => {}
    }
    Ok(())
}

/// For a panic of `tokenizers` that [`soundness`] does not foresee. Only a native build can catch it.
fn contained<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("its parts contradict each other".into()))
        .map_err(invalid)
}

fn invalid(cause: tokenizers::Error) -> Error {
    Error::invalid_file(FILE, cause)
}

fn is_byte_level(decoder: &DecoderWrapper) -> bool {
    match decoder {
        DecoderWrapper::Sequence(steps) => steps.get_decoders().iter().any(is_byte_level),
        other => matches!(other, DecoderWrapper::ByteLevel(_)),
    }
}

/// In GPT-2's alphabet a printable byte is its own character, and the others follow in order from U+0100.
fn byte_of(c: char) -> Option<u8> {
    let printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff);
    match u8::try_from(c) {
        Ok(byte) => Some(byte).filter(printable),
        Err(_) => (0..=u8::MAX).filter(|byte| !printable(byte)).nth(c as usize - 0x100),
    }
}
