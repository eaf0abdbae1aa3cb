//! Structured output. Only this file knows llguidance.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, SimpleVob, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::json;

use crate::text::Tokenizer;
use crate::{Error, Options};

/// Between two parts of JSON there is at most a space, or a line break with its indentation.
const JSON_WHITESPACE: &str = r"\x20|\n[\x20\t]{0,20}";
/// llguidance's trie asserts on tokens far longer than any that a vocabulary needs.
const LONGEST_TOKEN: usize = 255;

/// The bytes of a model's tokens, arranged for computing masks.
pub struct TokenTrie(ParserFactory);

impl TokenTrie {
    pub fn new(tokenizer: &Tokenizer, vocabulary: usize) -> Result<Self, Error> {
        let usable = |bytes: &Vec<u8>| bytes.len() <= LONGEST_TOKEN && !bytes.contains(&TokTrie::SPECIAL_TOKEN_MARKER);
        let bytes = |id| tokenizer.is_text(id).then(|| tokenizer.bytes(id)).filter(usable).unwrap_or_default();
        Self::of((0..vocabulary as u32).map(bytes).collect())
    }

    /// Empty tokens are never allowed. The end tokens vary by request, so llguidance gets one past the vocabulary.
    fn of(mut tokens: Vec<Vec<u8>>) -> Result<Self, Error> {
        let end = tokens.len() as u32;
        tokens.push(b"\xff<end>".to_vec());
        let trie: TokEnv = Arc::new(ApproximateTokEnv::new(TokTrie::from(&TokRxInfo::new(end + 1, end), &tokens)));
        let mut factory =
            ParserFactory::new_simple(&trie).map_err(|error| Error::invalid_file("tokenizer.json", error))?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }
}

/// What an answer must match.
pub struct Pattern {
    option: &'static str,
    grammar: TopLevelGrammar,
}

impl Pattern {
    pub fn of(options: &Options) -> Result<Option<Self>, Error> {
        let (option, grammar) = match (&options.regex, &options.json_schema, &options.choices) {
            (None, None, None) => return Ok(None),
            (Some(regex), None, None) => {
                // Printed from its syntax tree, a pattern has no flag or comment that llguidance's quoting would change.
                let parsed = regex_syntax::parse(regex).map_err(|error| invalid("regex", error))?;
                ("regex", TopLevelGrammar::from_regex(&parsed.to_string()))
            }
            (None, Some(schema), None) => {
                let mut schema =
                    schema.as_object().cloned().ok_or_else(|| invalid("json_schema", "it is not an object"))?;
                if schema.insert("x-guidance".into(), json!({"whitespace_pattern": JSON_WHITESPACE})).is_some() {
                    return Err(invalid("json_schema", "x-guidance could let answers through that do not match"));
                }
                ("json_schema", TopLevelGrammar::from_json_schema(schema.into()))
            }
            (None, None, Some(choices)) => {
                let escaped: Vec<String> = choices.iter().map(|choice| regex_syntax::escape(choice)).collect();
                ("choices", TopLevelGrammar::from_regex(&format!("(?:{})", escaped.join("|"))))
            }
            (regex, ..) => {
                let option = if regex.is_some() { "regex" } else { "json_schema" };
                return Err(invalid(option, "only one of a regex, a JSON schema and choices can be given"));
            }
        };
        Ok(Some(Self { option, grammar }))
    }

    /// Compiles it for a vocabulary of single bytes, which needs no model.
    pub fn check(self) -> Result<(), Error> {
        self.compile(&TokenTrie::of((0..TokTrie::SPECIAL_TOKEN_MARKER).map(|byte| vec![byte]).collect())?).map(drop)
    }

    /// Refuses a pattern that is invalid, that nothing matches, or that is over llguidance's limits on work.
    pub fn compile(self, trie: &TokenTrie) -> Result<Constraint, Error> {
        let parser = trie.0.create_parser(self.grammar).map_err(|error| invalid(self.option, error))?;
        let constraint = Constraint { option: self.option, matcher: Matcher::new(Ok(parser)) };
        let first = constraint.clone().mask()?;
        if first.only_ends() && !first.may_end {
            return Err(invalid(self.option, "no text matches it"));
        }
        Ok(constraint)
    }
}

/// How far an answer has come through its pattern.
#[derive(Clone)]
pub struct Constraint {
    option: &'static str,
    matcher: Matcher,
}

impl Constraint {
    pub fn mask(&mut self) -> Result<Mask, Error> {
        let mut tokens = self.matcher.compute_mask_or_eos().map_err(|error| invalid(self.option, error))?;
        tokens.disallow_token(self.matcher.tok_env().map_err(|error| invalid(self.option, error))?.eos_token());
        Ok(Mask { tokens, may_end: self.is_matched() })
    }

    /// Takes a token of text that the mask allowed.
    pub fn push(&mut self, token: u32) -> Result<(), Error> {
        self.matcher.consume_token(token).map_err(|error| invalid(self.option, error))
    }

    pub fn is_matched(&mut self) -> bool {
        self.matcher.is_accepting().unwrap_or(false)
    }

    /// Whether it is matched, and no more text can follow.
    pub fn is_complete(&mut self) -> bool {
        self.matcher.is_stopped() && self.is_matched()
    }

    /// Whether `text` would bring it to a match.
    pub fn is_matched_by(&self, text: &str) -> bool {
        let mut rest = self.clone();
        let Ok(vocabulary) = rest.matcher.tok_env() else { return false };
        let tokens = vocabulary.tokenize(text);
        vocabulary.tok_trie().decode(&tokens) == text.as_bytes()
            && rest.matcher.try_consume_tokens(&tokens).is_ok_and(|taken| taken == tokens.len())
            && rest.is_matched()
    }
}

/// What a constraint allows next.
pub struct Mask {
    tokens: SimpleVob,
    may_end: bool,
}

impl Mask {
    pub fn only_ends(&self) -> bool {
        self.tokens.is_zero()
    }

    pub fn apply(&self, scores: &mut [f32], end_tokens: &[u32]) {
        for (token, score) in (0..).zip(scores) {
            if !(if end_tokens.contains(&token) { self.may_end } else { self.tokens.is_allowed(token) }) {
                *score = f32::NEG_INFINITY;
            }
        }
    }
}

/// The libraries' messages quote the pattern over several lines, among which those that give a reason are kept.
fn invalid(name: &'static str, cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let reason = cause.lines().rev().find_map(|line| line.strip_prefix("error: ")).or(cause.lines().next());
    Error::InvalidPattern { name, cause: crate::error::shortened(reason.unwrap_or_default()) }
}
