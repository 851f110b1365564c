//! Compiles users' regular expressions, for templates, constraints and filters alike.
//!
//! Compiling cannot be interrupted, and the library limits only the size of the result. So the work is
//! read off the syntax tree and paid for first, in the steps that a template is counted in.

mod go;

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
/// Looking up a class such as `\pL`, which has some hundreds of ranges.
const UNICODE_CLASS_STEPS: usize = 200;
/// What `\s` holds here: Go's, and the vertical tab.
const SPACE: &str = "[:space:]";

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
    #[error(
        "Go would read it otherwise; put a backslash before each [, &, ~ and - in a class, and each {{ that starts no count"
    )]
    Ambiguous,
    #[error("it is too large")]
    TooLarge,
    #[error("it takes too much work to compile")]
    TooCostly,
}

/// The pattern in the syntax of the `regex` crate, meaning just what it does in Go.
pub fn from_go(source: &str) -> Result<String, Error> {
    go::respell(source, go::SPACE)
}

/// Takes the work out of `steps`, and does none that they do not cover.
///
/// A pattern that is valid in the library's own syntax is read so, since stored Jobs rely on that. Any other
/// is read as Go's. The two differ only for patterns that [`check`] refuses.
pub fn compile(source: &str, steps: &mut usize) -> Result<Pattern, Error> {
    if source.len() > SOURCE_BYTES {
        return Err(Error::TooLarge);
    }
    match build(&with_ascii_classes(source), source.len(), steps) {
        Err(Error::Invalid(_)) => build(&go::respell(source, SPACE)?, source.len(), steps),
        built => built,
    }
}

/// Whether it compiles, and then means what it does in Go.
pub fn check(source: &str, steps: &mut usize) -> Result<(), Error> {
    let ours = compile(source, steps)?.regex;
    let in_go = build(&go::respell(source, SPACE)?, source.len(), steps)?.regex;
    // That `\B` knows all of Unicode here is let pass, since there is no other way to write it.
    let meaning = |regex: &Regex| regex_syntax::parse(&regex.as_str().replace(r"(?-u:\B)", r"\B")).ok();
    if meaning(&ours) == meaning(&in_go) { Ok(()) } else { Err(Error::Ambiguous) }
}

fn build(spelt: &str, source_bytes: usize, steps: &mut usize) -> Result<Pattern, Error> {
    let tree = ParserBuilder::new().nest_limit(NESTING).build().parse(spelt);
    let tree = tree.map_err(|error| Error::Invalid(error.kind().to_string()))?;
    let reading = source_bytes + ast::visit(&tree, Folding::default())?;
    for size in PROGRAM_BYTES {
        *steps = steps.checked_sub(reading + size / PROGRAM_BYTES_PER_STEP).ok_or(Error::TooCostly)?;
        match RegexBuilder::new(spelt).size_limit(size).dfa_size_limit(size).nest_limit(NESTING).build() {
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
            Ast::ClassUnicode(_) | Ast::ClassPerl(_) => drop(self.unicode_class()),
            Ast::ClassBracketed(class) => drop(self.set(&class.kind)?),
            _ => {}
        }
        Ok(())
    }
}

impl Folding {
    /// Pays for one, and returns at most how many characters it holds.
    fn unicode_class(&mut self) -> usize {
        self.steps += UNICODE_CLASS_STEPS;
        if self.ignores_case {
            self.steps += ALL_CHARACTERS / FOLDS_PER_STEP + CASED_CHARACTERS;
        }
        ALL_CHARACTERS
    }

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
            ClassSetItem::Unicode(_) | ClassSetItem::Perl(_) => (self.unicode_class(), false),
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
    fn ignoring_case_in_a_unicode_class_is_paid_for_wherever_it_stands() {
        assert_eq!(refusal(r"\p{Greek}"), None);
        for source in
            [r"(?i)\p{Any}{0}", r"(?i)\PL", r"(?i)[a[^\pL]]", r"(?i)[a&&\pL]", r"(?ix)(a|\p {Greek})"]
        {
            assert_eq!(refusal(source), Some(Error::TooCostly), "{source}");
        }
    }

    #[test]
    fn what_only_go_takes_is_read_as_go_does() {
        for (source, text) in
            [(r"^\${(.*)}$", "${a}"), ("^a{b$", "a{b"), ("^[[]$", "["), (r"^\Q.*\E$", ".*"), (r"^\101$", "A")]
        {
            assert!(compile(source, &mut 6000).unwrap().regex.is_match(text), "{source}");
            assert_eq!(check(source, &mut 6000), Ok(()), "{source}");
        }
    }

    #[test]
    fn a_pattern_with_two_readings_keeps_its_own_and_fails_the_check() {
        assert!(!compile("[a-z&&[^b]]", &mut 6000).unwrap().regex.is_match("b]"));
        for source in ["[a-z&&[^b]]", "[a&&b]", "a{01}"] {
            assert_eq!(check(source, &mut 6000), Err(Error::Ambiguous), "{source}");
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
