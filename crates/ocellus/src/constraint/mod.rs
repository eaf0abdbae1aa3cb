//! Structured output. Only this module knows llguidance.

mod regex;
mod schema;

use std::sync::Arc;

use llguidance::api::{GrammarInit, ParserLimits, TopLevelGrammar};
use llguidance::toktrie::{ApproximateTokEnv, SimpleVob, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Logger, Matcher, ParserFactory};

use crate::text::Tokenizer;
use crate::{Error, Options};
pub use schema::{DEEPEST_SCHEMA, is_within_depth};

/// How many choices an arbitrary answer makes before a pattern is accepted. Fixed text is no choice.
const TRIAL_CHOICES: usize = 48;
const LONGEST_TRIAL: usize = 1024;
/// How much more work a real answer's step may take than the trial's, so that it seldom fails half-way.
const HEADROOM: usize = 16;
/// llguidance's trie asserts on tokens far longer than any that a vocabulary needs.
const LONGEST_TOKEN: usize = 255;

/// Parts of llguidance's messages for a pattern that is over one of its limits.
const SIGNS_OF_COST: [&str; 7] = [
    "fuel",
    "too many expressions",
    "too many states",
    "Too many items",
    "too big",
    "Unable to determine",
    "Current row has",
];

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
        ParserFactory::new_simple(&trie).map(Self).map_err(|error| Error::invalid_file("tokenizer.json", error))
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
                let regex = regex::prepare(regex).map_err(|cause| invalid("regex", cause))?;
                ("regex", TopLevelGrammar::from_regex(&regex))
            }
            (None, Some(schema), None) => {
                let schema = schema::prepare(schema).map_err(|cause| invalid("json_schema", cause))?;
                ("json_schema", TopLevelGrammar::from_json_schema(schema))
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
        #[cfg(not(target_family = "wasm"))]
        if self.option == "json_schema" {
            return on_a_deep_stack(|| self.try_out(trie));
        }
        self.try_out(trie)
    }

    fn try_out(&self, trie: &TokenTrie) -> Result<Constraint, Error> {
        let strict = ParserLimits { verbose_errors: false, ..ParserLimits::default() };
        let mut trial = self.start(trie, strict.clone())?;
        let (mut choices, vocabulary) = (0, trie.0.tok_env().tok_trie());
        for step in 0..LONGEST_TRIAL {
            let Mask { tokens, may_end } = trial.mask()?;
            if step == 0 && tokens.is_zero() && !may_end {
                return Err(invalid(self.option, "no text matches it"));
            }
            let Some(token) = tokens.iter().nth((step + 1) * 7919 % tokens.num_set().max(1)) else { break };
            let first_byte = |token| vocabulary.token(token).first();
            choices += usize::from(tokens.iter().any(|other| first_byte(other) != first_byte(token)));
            if choices == TRIAL_CHOICES {
                break;
            }
            trial.push(token)?;
        }
        let generous = ParserLimits {
            step_lexer_fuel: strict.step_lexer_fuel * HEADROOM as u64,
            step_max_items: strict.step_max_items * HEADROOM,
            ..strict
        };
        self.start(trie, generous)
    }

    fn start(&self, trie: &TokenTrie, limits: ParserLimits) -> Result<Constraint, Error> {
        let grammar = GrammarInit::Serialized(self.grammar.clone());
        let parser = trie.0.create_parser_from_init_ext(grammar, Logger::new(0, 0), Default::default(), limits);
        let parser = parser.map_err(|error| invalid(self.option, error))?;
        Ok(Constraint { option: self.option, matcher: Matcher::new(Ok(parser)) })
    }
}

/// llguidance recurses for each level of a schema, at 5 KB when optimised, and for each property, so a flat one needs
/// this too. The caller's thread may have 1 MB in all. Only the pages that are used take memory.
#[cfg(not(target_family = "wasm"))]
fn on_a_deep_stack(work: impl FnOnce() -> Result<Constraint, Error> + Send) -> Result<Constraint, Error> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(DEEPEST_SCHEMA << 16).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| invalid("json_schema", error))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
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

/// The libraries' messages quote the pattern over several lines, and speak of their own workings.
fn invalid(name: &'static str, cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let line = cause.lines().rev().find_map(|line| line.strip_prefix("error: ")).or(cause.lines().next());
    let reason = match line.unwrap_or_default() {
        line if line.contains("NoExtensionBias") => "no text matches it",
        line if SIGNS_OF_COST.iter().any(|sign| line.contains(sign)) => "it is too costly to match",
        line if line.contains("lookarounds not supported") => {
            "word boundaries, and anchors inside it, are not supported"
        }
        line if line.contains("coerce_one_of") => "the branches of a oneOf may overlap, so use anyOf",
        line => line,
    };
    Error::InvalidPattern { name, cause: crate::error::shortened(reason) }
}
