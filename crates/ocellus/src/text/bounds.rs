//! Limits on a chat template's source, since the engine's fuel does not cover compiling it.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, ErrorKind};

/// The longest published templates have some 20 KB.
const MAX_SOURCE_BYTES: usize = 1 << 20;
/// The compiler recurses for each operator of a chain and for each `elif`, and a browser's stack is small.
const MAX_TAG_TOKENS: usize = 1000;
const MAX_BRANCHES: usize = 250;

/// Refuses a source that would exhaust the stack or the memory while it is compiled.
pub fn check_source(source: &str, syntax: &SyntaxConfig) -> Result<(), Error> {
    let refuse = |cause: &'static str| Err(Error::new(ErrorKind::SyntaxError, cause));
    if source.len() > MAX_SOURCE_BYTES {
        return refuse("it is far too long for a template");
    }
    let (mut in_tag, mut branches) = (0, 0);
    // The compiler reports a syntax error, with its line.
    for (token, _) in tokenize(source, false, syntax.clone()).map_while(Result::ok) {
        in_tag = if matches!(token, Token::BlockStart | Token::VariableStart) { 0 } else { in_tag + 1 };
        branches += usize::from(matches!(token, Token::Ident("elif")));
        if in_tag > MAX_TAG_TOKENS || branches > MAX_BRANCHES {
            return refuse("an expression or a chain of conditions is far too long");
        }
    }
    Ok(())
}
