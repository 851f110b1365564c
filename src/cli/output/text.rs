//! Lines and pages. There is no way to put a control character into one, so none is ever printed.

use std::fmt;

use super::Table;

/// What a piece of text means. The words must say it too: most output has no colour.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warn,
    Bad,
}

impl Tone {
    fn code(self) -> Option<u8> {
        match self {
            Self::Plain => None,
            Self::Strong => Some(1),
            Self::Faint => Some(2),
            Self::Bad => Some(31),
            Self::Good => Some(32),
            Self::Warn => Some(33),
        }
    }
}

/// Control characters, and those that break a line or turn its direction.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of text. It displays without colour.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    pub fn toned(tone: Tone, text: impl fmt::Display) -> Self {
        let mut escaped = String::new();
        for c in text.to_string().chars() {
            if is_unprintable(c) {
                escaped.extend(c.escape_default());
            } else {
                escaped.push(c);
            }
        }
        Self(vec![(tone, escaped)])
    }

    pub fn plain(text: impl fmt::Display) -> Self {
        Self::toned(Tone::Plain, text)
    }

    /// The value, or a dash where there is none.
    pub fn or_dash(text: Option<impl fmt::Display>) -> Self {
        text.map_or_else(|| Self::plain("-"), Self::plain)
    }

    /// The items with commas between them, or a dash where there are none.
    pub fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
        if items.is_empty() { Self::plain("-") } else { Self::plain(items.join(",")) }
    }

    /// The text with single spaces, which is the same however wide a table's columns are.
    pub(super) fn words(&self) -> String {
        self.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[must_use]
    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    pub(super) fn render(&self, colour: bool) -> String {
        let spans = self.0.iter().map(|(tone, text)| match tone.code().filter(|_| colour) {
            Some(code) => format!("\x1b[{code}m{text}\x1b[0m"),
            None => text.clone(),
        });
        spans.collect()
    }
}

impl<T: AsRef<str>> From<T> for Line {
    fn from(text: T) -> Self {
        Self::plain(text.as_ref())
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

/// Lines, in order. It displays without colour.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Page(pub(super) Vec<Line>);

impl Page {
    pub fn line(&mut self, line: impl Into<Line>) -> &mut Self {
        self.0.push(line.into());
        self
    }

    pub fn append(&mut self, more: impl Into<Self>) -> &mut Self {
        self.0.extend(more.into().0);
        self
    }

    /// Names and values, in two columns.
    pub fn fields<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, Line)>) -> &mut Self {
        self.append(Table::of_fields(fields))
    }

    /// A blank line, a title and the body. An empty body, such as a table without rows, adds nothing.
    pub fn section(&mut self, title: &str, body: impl Into<Self>) -> &mut Self {
        let body = body.into();
        if body.0.is_empty() {
            return self;
        }
        if !self.0.is_empty() {
            self.line("");
        }
        self.line(Line::toned(Tone::Strong, title)).append(body)
    }

    /// Each line with single spaces.
    #[cfg(test)]
    pub fn words(&self) -> Vec<String> {
        self.0.iter().map(Line::words).collect()
    }

    pub(super) fn render(&self, colour: bool) -> String {
        self.0.iter().map(|line| line.render(colour) + "\n").collect()
    }
}

impl<T: Into<Line>> From<T> for Page {
    fn from(line: T) -> Self {
        Self(vec![line.into()])
    }
}

impl<T: Into<Line>> FromIterator<T> for Page {
    fn from_iter<I: IntoIterator<Item = T>>(lines: I) -> Self {
        Self(lines.into_iter().map(Into::into).collect())
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_other_text_is_kept() {
        let line = Line::from("é\x1b[2J\r\n\t\u{9b}\u{202e}\"日本\"");
        assert_eq!(line.to_string(), r#"é\u{1b}[2J\r\n\t\u{9b}\u{202e}"日本""#);
    }

    #[test]
    fn colour_is_only_a_way_of_rendering() {
        let line = Line::from("n1 is ").and(Line::toned(Tone::Bad, "Down"));
        assert_eq!(line.render(false), "n1 is Down");
        assert_eq!(line.render(true), "n1 is \x1b[31mDown\x1b[0m");
    }

    #[test]
    fn an_empty_section_is_left_out() {
        let mut page = Page::from("head");
        page.section("Nothing", Table::new(["A"])).section("Something", "body");
        assert_eq!(page.to_string(), "head\n\nSomething\nbody\n");
    }
}
