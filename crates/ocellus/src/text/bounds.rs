//! Limits on a chat template's source, since the engine's fuel does not cover compiling it.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, ErrorKind};

/// The longest published templates have some 20 KB.
const MAX_SOURCE_BYTES: usize = 1 << 20;
/// The compiler recurses for each operator of a chain and for each `elif`, and a browser's stack is small.
const MAX_TAG_TOKENS: usize = 1000;
const MAX_BRANCHES: usize = 250;
/// The compiler works out constants, such as a list times a number.
const MAX_REPEATS: f64 = 1e6;

/// What has been seen of one tag.
#[derive(Default)]
struct Tag {
    tokens: usize,
    multiplies: bool,
    /// The logarithm of a bound on what sums, products and quotients can make of its numbers.
    magnitude: f64,
    ends_in_a_number: bool,
}

impl Tag {
    fn add(&mut self, token: &Token<'_>) {
        let factor = match *token {
            Token::Int(number) => number as f64,
            Token::Float(number) if number > 0.0 => number.max(1.0 / number),
            Token::Int128(_) => f64::INFINITY,
            Token::Pow if self.ends_in_a_number => f64::INFINITY,
            _ => 0.0,
        };
        self.tokens += 1;
        self.multiplies |= matches!(token, Token::Mul);
        self.magnitude += factor.ln_1p();
        self.ends_in_a_number = matches!(token, Token::Int(_) | Token::Float(_) | Token::ParenClose);
    }
}

/// Refuses a source that would exhaust the stack or the memory while it is compiled.
pub fn check_source(source: &str, syntax: &SyntaxConfig) -> Result<(), Error> {
    let refuse = |cause: &'static str| Err(Error::new(ErrorKind::SyntaxError, cause));
    if source.len() > MAX_SOURCE_BYTES {
        return refuse("it is far too long for a template");
    }
    let (mut tag, mut branches) = (Tag::default(), 0);
    // The compiler reports a syntax error, with its line.
    for (token, _) in tokenize(source, false, syntax.clone()).map_while(Result::ok) {
        match token {
            Token::BlockStart | Token::VariableStart => tag = Tag::default(),
            _ => tag.add(&token),
        }
        branches += usize::from(matches!(token, Token::Ident("elif")));
        if tag.tokens > MAX_TAG_TOKENS || branches > MAX_BRANCHES {
            return refuse("an expression or a chain of conditions is far too long");
        }
        if tag.multiplies && tag.magnitude > MAX_REPEATS.ln() {
            return refuse("an expression multiplies by far too much");
        }
    }
    Ok(())
}
