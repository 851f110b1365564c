//! Compiles users' regular expressions, for templates, constraints and filters alike.
//!
//! Compiling cannot be interrupted, and the library limits only the size of the result. So the work is
//! read off the syntax tree and paid for first, in the steps that a template is counted in.

use regex::{Regex, RegexBuilder};
use regex_syntax::ast::{self, Ast, ClassSet, ClassSetItem, Flag, Flags, parse::ParserBuilder};

const SOURCE_BYTES: usize = 1024;
const NESTING: u32 = 32;
/// A search keeps every group's position for every state.
const GROUPS: usize = 32;
/// The sizes that are tried in turn. The first that fits tells how slow a search can be.
const PROGRAM_BYTES: [usize; 4] = [4 << 10, 16 << 10, 64 << 10, 256 << 10];
const PROGRAM_BYTES_PER_STEP: usize = 8;
/// Ignoring case in a class visits each of its characters.
const FOLDS_PER_STEP: usize = 32;
const ALL_CHARACTERS: usize = char::MAX as usize + 1;
/// Those that have another case. Each is added to the class, which is then sorted.
const CASED_CHARACTERS: usize = 3000;

#[derive(Debug)]
pub struct Pattern {
    pub regex: Regex,
    /// What a search may cost.
    pub steps_per_byte: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// Never quotes the pattern, which may be a secret.
    #[error("{0}")]
    Invalid(String),
    #[error("Unicode classes are not supported")]
    UnicodeClass,
    #[error("it is too large")]
    TooLarge,
    #[error("it takes too much work to compile")]
    TooCostly,
}

/// Takes the work out of `steps`, and does none that they do not cover.
pub fn compile(source: &str, steps: &mut usize) -> Result<Pattern, Error> {
    if source.len() > SOURCE_BYTES {
        return Err(Error::TooLarge);
    }
    let ascii = with_ascii_classes(source);
    let tree = ParserBuilder::new().nest_limit(NESTING).build().parse(&ascii);
    let tree = tree.map_err(|error| Error::Invalid(error.kind().to_string()))?;
    let reading = source.len() + ast::visit(&tree, Folding::default())?;
    for size in PROGRAM_BYTES {
        *steps = steps.checked_sub(reading + size / PROGRAM_BYTES_PER_STEP).ok_or(Error::TooCostly)?;
        match RegexBuilder::new(&ascii).size_limit(size).dfa_size_limit(size).nest_limit(NESTING).build() {
            Ok(regex) if regex.captures_len() > GROUPS + 1 => break,
            Ok(regex) => return Ok(Pattern { regex, steps_per_byte: size / PROGRAM_BYTES[0] }),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(error) => {
                // The error draws the pattern over several lines, and ends with the cause.
                let text = error.to_string();
                let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
                return Err(Error::Invalid(cause.to_owned()));
            }
        }
    }
    Err(Error::TooLarge)
}

/// In Go, `\d`, `\s`, `\w` and `\b` know only ASCII.
fn with_ascii_classes(source: &str) -> String {
    let mut out = String::new();
    let mut letters = source.chars();
    while let Some(letter) = letters.next() {
        match if letter == '\\' { letters.next() } else { None } {
            Some('d') => out.push_str("[[:digit:]]"),
            Some('D') => out.push_str("[[:^digit:]]"),
            Some('s') => out.push_str("[[:space:]]"),
            Some('S') => out.push_str("[[:^space:]]"),
            Some('w') => out.push_str("[[:word:]]"),
            Some('W') => out.push_str("[[:^word:]]"),
            Some('b') => out.push_str(r"(?-u:\b)"),
            // Plain characters in Go, and word boundaries in Rust.
            Some(plain @ ('<' | '>')) => out.push(plain),
            escaped => out.extend([letter].into_iter().chain(escaped)),
        }
    }
    out
}

/// Counts the steps that ignoring case takes, as if a flag held from its place to the end of the pattern.
#[derive(Default)]
struct Folding {
    ignores_case: bool,
    steps: usize,
}

impl ast::Visitor for Folding {
    type Output = usize;
    type Err = Error;

    fn finish(self) -> Result<usize, Error> {
        Ok(self.steps)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Error> {
        let sets_flag = |flags: &Flags| flags.flag_state(Flag::CaseInsensitive) == Some(true);
        match node {
            Ast::Flags(set) => self.ignores_case |= sets_flag(&set.flags),
            Ast::Group(group) => self.ignores_case |= group.flags().is_some_and(sets_flag),
            Ast::ClassUnicode(_) | Ast::ClassPerl(_) => return Err(Error::UnicodeClass),
            Ast::ClassBracketed(class) => drop(self.set(&class.kind)?),
            _ => {}
        }
        Ok(())
    }
}

impl Folding {
    /// At most how many characters the set holds. The parser has bounded the recursion.
    fn set(&mut self, set: &ClassSet) -> Result<usize, Error> {
        let (width, is_folded) = match set {
            ClassSet::Item(item) => (self.item(item)?, is_of_classes(item)),
            ClassSet::BinaryOp(operation) => (self.set(&operation.lhs)? + self.set(&operation.rhs)?, false),
        };
        let width = width.min(ALL_CHARACTERS);
        if self.ignores_case && !is_folded {
            self.steps += width / FOLDS_PER_STEP + width.min(CASED_CHARACTERS);
        }
        Ok(width)
    }

    fn item(&mut self, item: &ClassSetItem) -> Result<usize, Error> {
        let (width, is_negated) = match item {
            ClassSetItem::Unicode(_) | ClassSetItem::Perl(_) => return Err(Error::UnicodeClass),
            ClassSetItem::Empty(_) | ClassSetItem::Literal(_) => (1, false),
            ClassSetItem::Range(range) => {
                ((range.end.c as usize).abs_diff(range.start.c as usize) + 1, false)
            }
            ClassSetItem::Ascii(class) => (128, class.negated),
            ClassSetItem::Bracketed(class) => (self.set(&class.kind)?, class.negated),
            ClassSetItem::Union(union) => {
                (union.items.iter().map(|item| self.item(item)).sum::<Result<_, _>>()?, false)
            }
        };
        Ok(if is_negated { ALL_CHARACTERS } else { width })
    }
}

/// The library folds an inner class before it negates it, and does not fold a union of such again.
fn is_of_classes(item: &ClassSetItem) -> bool {
    match item {
        ClassSetItem::Ascii(_) | ClassSetItem::Bracketed(_) => true,
        ClassSetItem::Union(union) => union.items.iter().all(is_of_classes),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(source: &str) -> Option<Error> {
        compile(source, &mut 6000).err()
    }

    #[test]
    fn everyday_patterns_are_cheap() {
        for source in
            [r"^arm\d+$", r"(?i)^[a-z0-9-]+\.\S+$", r"(?i)[^\s][\s\S][^a]", r"^[\w-]{1,63}$", r"\\p"]
        {
            assert_eq!(refusal(source), None, "{source}");
        }
    }

    #[test]
    fn unicode_classes_are_refused_wherever_they_stand() {
        for source in [r"(?i)\p{Any}{0}", r"\PL", r"[a[^\pL]]", r"[a&&\pL]", r"(?x)(a|\p {Greek})"] {
            assert_eq!(refusal(source), Some(Error::UnicodeClass), "{source}");
        }
    }

    #[test]
    fn ignoring_case_in_a_wide_class_is_paid_for_however_it_is_spelled() {
        for class in [r"[\x00-\x{10FFFF}]", r"[a\W]", "[a[^b]]", "[[^a]--b]", "[a[:^digit:]]"] {
            assert_eq!(refusal(class), None, "{class}");
            for form in ["(?i)@{0}", "(?x)( ?i)@", "(?si:@)", "(?x)(#\n?i:@)"] {
                let source = form.replace('@', class);
                assert_eq!(refusal(&source), Some(Error::TooCostly), "{source}");
            }
        }
    }

    /// The planner benchmark times this pattern, to show that the work is indeed not done.
    #[test]
    fn a_class_that_is_folded_before_it_is_negated_is_cheap() {
        assert_eq!(refusal(&format!("(?i){}", r"[\W\S]{0}".repeat(100))), None);
    }
}
