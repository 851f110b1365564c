//! What the importer has to say about a file, and how that is shown.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::{Serialize, Serializer};

use super::source::Span;

/// Wider than any excerpt, which the renderer would otherwise cut again.
const WIDTH: usize = 300;
/// Messages quote the user's names and paths, which can be of any length.
const LONGEST_MESSAGE: usize = 600;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// There is a result, which differs from what Nomad would do as the message says.
    Warning,
    /// There is no usable result.
    Refusal,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Finding {
    pub severity: Severity,
    /// The name by which the user may waive this refusal, or has waived it.
    pub waiver: Option<&'static str>,
    /// Absent only for what is in no file, such as a `--var`.
    pub span: Option<Span>,
    /// It may quote a name or a path, but no other value: that could be a secret.
    pub message: String,
    /// What the user can do about it.
    pub advice: String,
}

impl Finding {
    pub fn refusal(span: &Span, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { span: Some(span.clone()), ..Self::unplaced(message, advice) }
    }

    pub fn warning(span: &Span, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::refusal(span, message, advice) }
    }

    /// A refusal of something that has no line.
    pub fn unplaced(message: impl Into<String>, advice: impl Into<String>) -> Self {
        let (message, advice) = (message.into(), advice.into());
        Self { severity: Severity::Refusal, waiver: None, span: None, message, advice }
    }

    pub fn is_refusal(&self) -> bool {
        self.severity == Severity::Refusal
    }

    /// The finding for a person, in several lines and without a final line end.
    pub fn render(&self, colour: bool) -> String {
        let level = match self.severity {
            Severity::Warning => Level::WARNING,
            Severity::Refusal => Level::ERROR,
        };
        let mut title = level.primary_title(escape(&head(&self.message, LONGEST_MESSAGE)));
        if let Some(waiver) = self.waiver {
            title = title.id(waiver);
        }
        let mut group = Group::with_title(title);
        let mut places = None;
        if let Some(span) = &self.span {
            let [before, within, after] = span.excerpt().map(|part| escape(&part.replace('\t', "    ")));
            let file = escape(span.file());
            let place = |column: usize| format!("{file}:{}:{column}\n", span.line());
            places = Some((place(before.chars().count() + 1), place(span.column())));
            let marked = AnnotationKind::Primary.span(before.len()..before.len() + within.len());
            let line = Snippet::source(format!("{before}{within}{after}\n"));
            group = group.element(line.path(file).line_start(span.line()).annotation(marked));
        }
        if !self.advice.is_empty() {
            group = group.element(Level::HELP.message(escape(&head(&self.advice, LONGEST_MESSAGE))));
        }
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let shown = renderer.term_width(WIDTH).render(&[group]);
        // The renderer counts the column in the excerpt, and an editor in the file.
        match places {
            Some((in_excerpt, in_file)) => shown.replacen(&in_excerpt, &in_file, 1),
            None => shown,
        }
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Place<'a> {
            file: &'a str,
            line: usize,
            column: usize,
            source: String,
        }
        #[derive(Serialize)]
        struct Shown<'a> {
            severity: Severity,
            #[serde(skip_serializing_if = "Option::is_none")]
            waiver: Option<&'a str>,
            #[serde(flatten)]
            place: Option<Place<'a>>,
            message: String,
            advice: String,
        }
        let place = self.span.as_ref().map(|span| Place {
            file: span.file(),
            line: span.line(),
            column: span.column(),
            source: span.excerpt().concat(),
        });
        let [message, advice] = [&self.message, &self.advice].map(|text| head(text, LONGEST_MESSAGE));
        Shown { severity: self.severity, waiver: self.waiver, place, message, advice }.serialize(serializer)
    }
}

fn head(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((at, _)) => format!("{}...", &text[..at]),
        None => text.to_owned(),
    }
}

/// Spells out what would move a terminal's cursor or reorder its text.
fn escape(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Source;

    fn at(text: &str, needle: &str) -> Span {
        Source::new("web.hcl", text).span(0..text.len()).narrow(needle)
    }

    #[test]
    fn a_finding_shows_its_place_its_text_and_what_to_do() {
        let span = at("job \"a\" {\n\tvault {\n\t}\n}\n", "vault {\n\t}");
        let finding =
            Finding { waiver: Some("vault"), ..Finding::refusal(&span, "no Vault", "use a Secret") };
        let shown = [
            "error[vault]: no Vault",
            " --> web.hcl:2:2",
            "  |",
            "2 |     vault {",
            "  |     ^^^^^^^",
            "  |",
            "  = help: use a Secret",
        ];
        assert_eq!(finding.render(false), shown.join("\n"));
        assert!(finding.render(true).contains('\x1b'));
        assert_eq!(
            serde_json::to_value(&finding).unwrap(),
            serde_json::json!({
                "severity": "refusal", "waiver": "vault", "file": "web.hcl", "line": 2, "column": 2,
                "source": "\tvault {", "message": "no Vault", "advice": "use a Secret",
            })
        );
    }

    #[test]
    fn control_characters_are_escaped_and_long_lines_cut() {
        let text = format!("a \"{}\x1b[2J here \u{202e}{}\" {{", "é".repeat(9000), "y".repeat(9000));
        let shown = Finding::warning(&at(&text, "here"), format!("\x07{text}"), "\x1b").render(false);
        assert!(!shown.contains(['\x1b', '\x07', '\u{202e}']), "{shown}");
        assert!(shown.contains(r"\u{1b}[2J here \u{202e}") && shown.contains("web.hcl:1:9009"), "{shown}");
        assert!(shown.chars().count() < 1200);
    }
}
