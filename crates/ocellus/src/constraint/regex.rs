//! Preparing a regular expression for llguidance.

use std::convert::Infallible;
use std::ops::Range;

use regex_syntax::ast::{self, Ast, ClassPerl, ClassPerlKind, ClassSetBinaryOp, ClassSetItem, Visitor};

/// `\d` becomes `[0-9]`: a model that would rather not write a number escapes into other scripts' digits. The result is
/// printed from its syntax tree, so it has no flag or comment that llguidance's quoting would change.
pub fn prepare(pattern: &str) -> Result<String, String> {
    let tree = ast::parse::Parser::new().parse(pattern).map_err(|error| error.kind().to_string())?;
    let Ok(digits) = ast::visit(&tree, Digits::default());
    let mut narrowed = pattern.to_owned();
    digits.into_iter().rev().for_each(|place| narrowed.replace_range(place, "[0-9]"));
    regex_syntax::parse(&narrowed).map(|parsed| parsed.to_string()).map_err(|error| error.to_string())
}

/// Finds each `\d` that can be narrowed without letting more through.
#[derive(Default)]
struct Digits {
    places: Vec<Range<usize>>,
    /// The set that is being visited has had a negation or a set operation.
    inverted: bool,
}

impl Digits {
    fn note(&mut self, class: &ClassPerl) {
        if class.kind == ClassPerlKind::Digit && !class.negated && !self.inverted {
            self.places.push(class.span.start.offset..class.span.end.offset);
        }
    }
}

impl Visitor for Digits {
    type Output = Vec<Range<usize>>;
    type Err = Infallible;

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.places)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        self.inverted = matches!(node, Ast::ClassBracketed(set) if set.negated);
        if let Ast::ClassPerl(class) = node {
            self.note(class);
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        match item {
            ClassSetItem::Perl(class) => self.note(class),
            ClassSetItem::Bracketed(set) => self.inverted |= set.negated,
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), Infallible> {
        self.inverted = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::prepare;

    #[test]
    fn digits_are_ascii_unless_that_would_widen_the_pattern() {
        let matches =
            |pattern, text| regex::Regex::new(&format!("^{}$", prepare(pattern).unwrap())).unwrap().is_match(text);
        for pattern in [r"\d", r"[\d.]", r"[^a]?\d|x", r"(?x) \d # a digit"] {
            assert!(matches(pattern, "7") && !matches(pattern, "٧"), "{pattern}");
        }
        for pattern in [r"\D", r"[^\d]", r"[a[^\d]]", r"[\w--\d]"] {
            assert!(matches(pattern, "a") && !matches(pattern, "7") && !matches(pattern, "٧"), "{pattern}");
        }
        assert!(matches(r"\\d", r"\d") && matches(r"\p{Nd}", "٧"));
    }
}
