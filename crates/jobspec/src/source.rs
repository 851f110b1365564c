//! The text of an input file, and places in it.

use std::{fmt, ops::Range, sync::Arc};

use super::quotable;

/// Bytes that are quoted of a span itself, and on either side of it. A JSON job can be one long line.
const QUOTED: usize = 100;
const CONTEXT: usize = 60;
const ELLIPSIS: &str = "...";

/// A file's text with `\n` line ends, so that the editor that saved it makes no difference to what runs.
#[derive(Debug, Eq, PartialEq)]
pub struct Source {
    name: String,
    text: String,
    line_starts: Vec<usize>,
    quotable: Vec<Range<usize>>,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Arc<Self> {
        let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
        let text = text.replace(line_end, "\n");
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Arc::new(Self { name: name.to_owned(), quotable: quotable::ranges(&text), text, line_starts })
    }

    fn is_quotable(&self, at: usize) -> bool {
        let next = self.quotable.partition_point(|range| range.end <= at);
        self.quotable.get(next).is_some_and(|range| range.contains(&at))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The span of a range of bytes, widened to whole characters and cut to the text.
    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        let end = self.text.ceil_char_boundary(range.end).max(start);
        Span { source: Arc::clone(self), range: start..end }
    }
}

/// A piece of a file. It is cheap to clone, and holds all that is needed to show it.
#[derive(Clone, Eq, PartialEq)]
pub struct Span {
    source: Arc<Source>,
    range: Range<usize>,
}

impl Span {
    /// The name of the file, as the user gave it.
    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// The offset of the first byte, which orders the spans of one file.
    pub fn start(&self) -> usize {
        self.range.start
    }

    /// The first line, counted from 1.
    pub fn line(&self) -> usize {
        self.source.line_starts.partition_point(|&start| start <= self.range.start)
    }

    /// The first column, counted in characters from 1.
    pub fn column(&self) -> usize {
        self.first_line()[0].chars().count() + 1
    }

    /// The first line in three parts: before the span, within it and after it.
    pub fn first_line(&self) -> [&str; 3] {
        let Source { text, line_starts, .. } = &*self.source;
        let line = self.line();
        let line_end = line_starts.get(line).map_or(text.len(), |next| next - 1);
        let end = self.range.end.min(line_end);
        [&text[line_starts[line - 1]..self.range.start], &text[self.range.start..end], &text[end..line_end]]
    }

    /// The same three parts as they may be shown: cut short, and with an ellipsis for each value.
    pub fn excerpt(&self) -> [String; 3] {
        let (source, start) = (&self.source, self.range.start);
        let [before, within, after] = self.first_line().map(str::len);
        let end = start + within.min(QUOTED);
        let from = source.text.ceil_char_boundary(start - before.min(CONTEXT));
        let to =
            source.text.floor_char_boundary(if within > QUOTED { end } else { end + after.min(CONTEXT) });
        let mut shown = if before > CONTEXT { ELLIPSIS.to_owned() } else { String::new() };
        let mut marked: Option<Range<usize>> = None;
        for (offset, character) in source.text[from..to].char_indices() {
            let at = from + offset;
            let mut position = shown.len();
            if source.is_quotable(at) || matches!(character, ' ' | '\t') {
                shown.push(character);
            } else if let Some(earlier) = shown.trim_end().strip_suffix(ELLIPSIS) {
                position = earlier.len();
                shown.truncate(position + ELLIPSIS.len());
            } else {
                shown.push_str(ELLIPSIS);
            }
            if (start..end).contains(&at) {
                marked = Some(marked.map_or(position, |marked| marked.start.min(position))..shown.len());
            }
        }
        if to < start + within + after && !shown.trim_end().ends_with(ELLIPSIS) {
            shown.push_str(ELLIPSIS);
        }
        let marked = marked.unwrap_or(shown.len()..shown.len());
        let [start, end] = [marked.start, marked.end].map(|at| shown.floor_char_boundary(at));
        [&shown[..start], &shown[start..end], &shown[end..]].map(str::to_owned)
    }

    /// All of the first line.
    pub fn whole_line(&self) -> Self {
        let [before, within, after] = self.first_line();
        self.source.span(self.range.start - before.len()..self.range.start + within.len() + after.len())
    }

    /// The first occurrence of `needle` within this span, or else all of the span. With it, a finding
    /// about one line of a long heredoc points at that line.
    pub fn narrow(&self, needle: &str) -> Self {
        match self.text().find(needle) {
            Some(at) => self.source.span(self.range.start + at..self.range.start + at + needle.len()),
            None => self.clone(),
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file(), self.line(), self.column())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_columns_ignore_the_line_ends() {
        let source = Source::new("a.hcl", "a\r\n\té = 1\r\nb");
        let span = source.span(0..usize::MAX).narrow("= 1\nb");
        assert_eq!((span.line(), span.column()), (2, 4));
        assert_eq!(span.first_line(), ["\té ", "= 1", ""]);
    }

    #[test]
    fn an_excerpt_has_keys_and_labels_but_no_values() {
        for (text, needle, expected) in [
            ("  task \"db\" { # x y", "task \"db\"", ["  ", "task \"db\"", " { ..."]),
            ("a = { b = \"x y\", c = [1, f(2)] }", "y", ["a = { b = ", "...", ", c = [..., ...] }"]),
            (r#"{"A":"x","B":[{"C":1}]}"#, r#""C":1"#, [r#"{"A":...,"B":[{"#, r#""C":..."#, "}]}"]),
            ("a = <<E\n  b = x\nE\nc = 1", "b", ["  ", "...", ""]),
            ("a = <<E\n  b = x\nE\nc = 1", "c", ["", "c", " = ..."]),
        ] {
            assert_eq!(Source::new("a", text).span(0..text.len()).narrow(needle).excerpt(), expected);
        }
    }

    #[test]
    fn any_range_gives_a_span_that_can_be_shown() {
        let source = Source::new("a.hcl", "é\n\n日本\n");
        for start in 0..14 {
            for end in 0..14 {
                let span = source.span(start..end);
                let line = source.text().split('\n').nth(span.line() - 1).unwrap();
                assert_eq!(span.first_line().concat(), line);
                assert_eq!(span.excerpt().concat(), if line.is_empty() { "" } else { "..." });
            }
        }
    }
}
