//! A pass over the text before the parser sees it. It finds what is left open, at the line that opened
//! it; it refuses what would take the parser too long; and it blanks the few things that the parser
//! reads otherwise than Nomad does. Every byte keeps its offset, and literals are read from the original.

use std::{ops::Range, sync::Arc};

use super::fault::{EvalResult, Fault};
use crate::source::Source;

/// Levels of blocks, brackets and strings within each other.
pub const DEEPEST: usize = 48;
/// The parser compares each key of an object with all before it, and after a mistake it reads an operand
/// of a chain twice, at every level. This bounds the sum of both, counted in tokens.
const EFFORT: usize = 4_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Kind<'a> {
    /// Closed by the given byte. Line ends mean nothing in it if it is `free`.
    Bracket {
        closer: u8,
        free: bool,
    },
    Quote,
    Heredoc {
        delimiter: &'a str,
    },
}

struct Open<'a> {
    kind: Kind<'a>,
    opener: Range<usize>,
    /// How often the parser may read what is in it.
    readings: usize,
    entries: usize,
    /// In the current entry.
    operators: usize,
}

struct Scanner<'a> {
    source: &'a Arc<Source>,
    text: &'a str,
    at: usize,
    blanked: Vec<u8>,
    file: Open<'a>,
    open: Vec<Open<'a>>,
    effort: usize,
}

/// The text to parse.
pub fn prepare(source: &Arc<Source>) -> EvalResult<String> {
    let text = source.text();
    let kind = Kind::Bracket { closer: 0, free: false };
    let file = Open { kind, opener: 0..0, readings: 1, entries: 0, operators: 0 };
    let mut scanner =
        Scanner { source, text, at: 0, blanked: text.into(), file, open: Vec::new(), effort: 0 };
    while scanner.at < text.len() {
        match scanner.innermost().kind {
            Kind::Bracket { closer, free } => scanner.code(closer, free)?,
            Kind::Quote => scanner.quote()?,
            Kind::Heredoc { delimiter } => scanner.heredoc(delimiter)?,
        }
    }
    if !scanner.open.is_empty() {
        return Err(scanner.unclosed());
    }
    // Only whole characters are blanked, so nothing is lost.
    Ok(String::from_utf8_lossy(&scanner.blanked).into_owned())
}

pub fn name_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').unwrap_or(text.len())
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or(text)
}

impl<'a> Scanner<'a> {
    fn innermost(&mut self) -> &mut Open<'a> {
        self.open.last_mut().unwrap_or(&mut self.file)
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn skip(&mut self, bytes: usize) {
        self.at = self.text.ceil_char_boundary(self.at + bytes);
    }

    fn blank(&mut self, bytes: usize) {
        self.blanked[self.at..self.at + bytes].fill(b' ');
        self.skip(bytes);
    }

    fn here(&self, fault: Fault) -> Fault {
        fault.at(&self.source.span(self.at..self.at + 1))
    }

    fn unclosed(&mut self) -> Fault {
        let opener = self.innermost().opener.clone();
        let span = self.source.span(opener);
        let (what, advice) = match self.innermost().kind {
            Kind::Quote => {
                ("string".into(), "end it on this line, or use a heredoc for several lines".into())
            }
            Kind::Heredoc { delimiter } => {
                ("heredoc".into(), format!("end it with {delimiter} on a line by itself"))
            }
            Kind::Bracket { closer, .. } => {
                (format!("`{}`", span.text()), format!("add the missing `{}`", char::from(closer)))
            }
        };
        Fault::new(format!("syntax error: this {what} is never closed"), advice).at(&span)
    }

    fn enter(&mut self, kind: Kind<'a>, length: usize) -> EvalResult<()> {
        if self.open.len() == DEEPEST {
            let message = format!("blocks, brackets and strings are nested more than {DEEPEST} deep");
            return Err(self.here(Fault::limit(message, "move inner parts into locals")));
        }
        let outer = self.innermost();
        let readings = outer.readings.saturating_mul(if outer.operators > 1 { 2 } else { 1 });
        self.open.push(Open { kind, opener: self.at..self.at + length, readings, entries: 0, operators: 0 });
        self.skip(length);
        Ok(())
    }

    fn leave(&mut self, length: usize) {
        self.open.pop();
        self.skip(length);
    }

    fn spend(&mut self, tokens: usize) -> EvalResult<()> {
        self.effort = self.effort.saturating_add(tokens.saturating_mul(self.innermost().readings));
        if self.effort > EFFORT {
            let message = "the file is too complex: it has thousands of entries in one block or object, or \
                           many chains of operators within each other";
            return Err(self.here(Fault::limit(message, "move parts into locals")));
        }
        Ok(())
    }

    fn code(&mut self, closer: u8, free: bool) -> EvalResult<()> {
        let rest = self.rest();
        self.spend(1)?;
        match rest.as_bytes() {
            [b'#', ..] | [b'/', b'/', ..] => self.blank(first_line(rest).len()),
            [b'/', b'*', ..] => match rest[2..].find("*/") {
                Some(length) => self.blank(length + 4),
                None => {
                    return Err(
                        self.here(Fault::new("syntax error: this comment is never closed", "add `*/`"))
                    );
                }
            },
            [b'\n', ..] if free => self.blank(1),
            [b'"', ..] => self.enter(Kind::Quote, 1)?,
            [b'<', b'<', ..] => self.open_heredoc()?,
            [b'(', ..] => self.enter(Kind::Bracket { closer: b')', free: true }, 1)?,
            [b'[', ..] => self.enter(Kind::Bracket { closer: b']', free: true }, 1)?,
            [b'{', ..] => {
                let after = rest[1..].trim_start().strip_prefix("for ");
                let free = after.is_some_and(|after| after.trim_start().starts_with(char::is_alphabetic));
                self.enter(Kind::Bracket { closer: b'}', free }, 1)?;
            }
            [found @ (b')' | b']' | b'}'), ..] if *found == closer => self.leave(1),
            [found @ (b')' | b']' | b'}'), ..] => {
                let opener = self.innermost().opener.clone();
                let advice = match self.source.span(opener) {
                    span if span.text().is_empty() => "remove it, or add what it should close".to_owned(),
                    span => format!("first close the `{}` of line {}", span.text(), span.line()),
                };
                let message = format!("syntax error: unexpected `{}`", char::from(*found));
                return Err(self.here(Fault::new(message, advice)));
            }
            [b'=' | b'!' | b'<' | b'>', b'=', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => self.operator(2),
            [b'+' | b'-' | b'*' | b'/' | b'%' | b'<' | b'>', ..] => self.operator(1),
            [separator @ (b'=' | b':' | b','), ..] => {
                let open = self.innermost();
                open.operators = 0;
                if !free && *separator != b',' {
                    open.entries += 1;
                    let earlier = open.entries;
                    self.spend(earlier)?;
                }
                self.skip(1);
            }
            [control, ..] if control.is_ascii_control() && !control.is_ascii_whitespace() => {
                let advice = "remove it; terminal colour codes start with one";
                return Err(self.here(Fault::new("syntax error: a control character", advice)));
            }
            [b'0'..=b'9', ..] => self.skip(1),
            _ => self.skip(name_length(rest).max(1)),
        }
        Ok(())
    }

    fn operator(&mut self, length: usize) {
        self.innermost().operators += 1;
        self.skip(length);
    }

    fn open_heredoc(&mut self) -> EvalResult<()> {
        let opener = first_line(self.rest());
        let delimiter = opener[2..].strip_prefix('-').unwrap_or(&opener[2..]);
        if delimiter.is_empty() || name_length(delimiter) < delimiter.len() {
            let advice = "write <<NAME or <<-NAME with nothing after it, not even a space";
            return Err(self.here(Fault::new("syntax error: this does not start a heredoc", advice)));
        }
        let next = first_line(self.rest().get(opener.len() + 1..).unwrap_or_default());
        if next.trim_matches([' ', '\t']) == delimiter {
            // The parser would read past the end of an empty heredoc.
            let start = self.at;
            self.blank(opener.len() + 1 + next.len());
            self.blanked[start..start + 2].fill(b'"');
            return Ok(());
        }
        self.enter(Kind::Heredoc { delimiter }, opener.len())
    }

    fn heredoc(&mut self, delimiter: &str) -> EvalResult<()> {
        let Some(rest) = self.rest().strip_prefix('\n') else { return self.literal() };
        let line = first_line(rest);
        let trimmed = line.trim_start_matches([' ', '\t']);
        if trimmed.trim_end_matches([' ', '\t']) == delimiter {
            self.leave(1 + line.len());
            return Ok(());
        }
        self.skip(1 + line.len() - trimmed.len());
        if trimmed.starts_with(delimiter) {
            // The parser would end the heredoc at a line that only starts with its delimiter.
            self.blanked[self.at..self.at + delimiter.len()].fill(b'.');
        }
        Ok(())
    }

    fn quote(&mut self) -> EvalResult<()> {
        match self.rest().as_bytes() {
            [b'\n', ..] | [b'\\', b'\n', ..] => return Err(self.unclosed()),
            [b'"', ..] => self.leave(1),
            [b'\\', ..] => self.skip(2),
            _ => self.literal()?,
        }
        Ok(())
    }

    fn literal(&mut self) -> EvalResult<()> {
        self.spend(1)?;
        match self.rest().as_bytes() {
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => self.skip(3),
            [b'$' | b'%', b'{', ..] => self.enter(Kind::Bracket { closer: b'}', free: true }, 2)?,
            _ => self.skip(1),
        }
        Ok(())
    }
}
