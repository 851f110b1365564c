//! How a text with references is spelt for whoever fills them in: the kubelet, or a shell.

use drover_api::env_label;

use super::{Piece, Scope, Spanned, variable_of};
use crate::source::Span;

impl Scope<'_> {
    /// For a value in `env`.
    pub fn value(&self, text: &Spanned<String>) -> String {
        self.for_kubelet(self.pieces(text, false), &text.span)
    }

    /// For a driver's command or arguments. There `$${` is a plain `${`, and Nomad fails on an unknown name,
    /// which therefore comes from a template if there is one.
    pub fn argument(&self, text: &Spanned<String>) -> String {
        let mut pieces = Vec::new();
        for (position, stretch) in text.split("$${").enumerate() {
            if position > 0 {
                pieces.push(Piece::Text("${".to_owned()));
            }
            pieces.extend(self.pieces(&Spanned::new(stretch.to_owned(), &text.span), false));
        }
        for piece in pieces.iter_mut().filter(|_| self.has_env_templates) {
            let Piece::Unknown(written) = piece else { continue };
            let name = written.trim_matches(['$', '{', '}', ' ']);
            if env_label(name) == name && !name.starts_with("NOMAD_") {
                *piece = Piece::Own(name.to_owned());
            }
        }
        self.for_kubelet(pieces, &text.span)
    }

    fn for_kubelet(&self, pieces: Vec<Piece>, span: &Span) -> String {
        let (mut done, mut literal) = (String::new(), String::new());
        for piece in pieces {
            match self.variable(piece, span) {
                Ok(name) => {
                    literal.push_str("$(");
                    let escaped = verbatim(&std::mem::take(&mut literal));
                    done.push_str(&format!("{}$({name})", escaped.strip_suffix("$$(").unwrap_or(&escaped)));
                }
                Err(text) => literal.push_str(&text),
            }
        }
        done + &verbatim(&literal)
    }

    /// The container's variable that holds this piece, or else its text.
    fn variable(&self, piece: Piece, span: &Span) -> Result<String, String> {
        match piece {
            Piece::Provided(name) | Piece::Own(name) => Ok(name),
            Piece::Attribute(attribute) => {
                let name = variable_of(&attribute);
                self.attributes.borrow_mut().insert(attribute);
                Ok(name)
            }
            Piece::Text(text) => Err(text),
            Piece::Unknown(written) => {
                self.warn_unknown(span, &written);
                Err(written)
            }
        }
    }

    /// One word of a shell script.
    pub fn word(&self, text: &Spanned<String>) -> String {
        let (mut done, mut literal) = (String::new(), String::new());
        for piece in self.pieces(text, true) {
            match self.variable(piece, &text.span) {
                Ok(name) if literal.is_empty() => done.push_str(&format!("\"${name}\"")),
                Ok(name) => done.push_str(&format!("{}\"${name}\"", quoted(&std::mem::take(&mut literal)))),
                Err(text) => literal.push_str(&text),
            }
        }
        if literal.is_empty() && !done.is_empty() { done } else { done + &quoted(&literal) }
    }
}

/// Text that the kubelet is to leave as it is. It reads `$$` as `$`, and `$(` as a reference.
pub fn verbatim(text: &str) -> String {
    let (mut escaped, mut rest) = (String::new(), text.chars().peekable());
    while let Some(c) = rest.next() {
        escaped.push(c);
        if c == '$' && matches!(rest.peek(), Some('$' | '(')) {
            escaped.push('$');
        }
    }
    escaped
}

/// Text that a shell is to take as one word. A library would quote otherwise, and so replace imported pods.
fn quoted(text: &str) -> String {
    let is_bare = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    if is_bare { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
