//! A job file after evaluation: no variable, function or `dynamic` block is left. Both forms of a job
//! file become this tree, under the names of the HCL form.
//!
//! Items keep the order of the file. An attribute that is `null` is left out, as Nomad takes it for
//! unset. Nothing is checked against a schema: a map may be a block (`env { A = 1 }`) or an attribute
//! (`env = { A = 1 }`), and a number may be a string (`count = "2"`).

use std::fmt;

use super::source::Span;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body {
    /// No two have the same name.
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub body: Body,
    /// The kind and the labels.
    pub span: Span,
}

/// An attribute of a body, or an entry of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub name: String,
    pub value: Value,
    /// The name and the value.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub data: Data,
    /// Where the value is written, or the expression that computed it.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// Occurs only within a list or an object.
    Null,
    Bool(bool),
    Number(Number),
    Text(Text),
    List(Vec<Value>),
    Object(Vec<Attribute>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole(i64),
    /// Finite, and not a value that `Whole` can hold.
    Real(f64),
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(number) => number.fmt(f),
            Self::Real(number) => number.fmt(f),
        }
    }
}

/// A string as Nomad's client receives it.
///
/// A name that the file does not define stays in the string as `${name}`, and `$${name}` gives the very
/// same characters, so the two cannot be told apart. Whether they mean anything depends on the field.
/// Where the client interpolates (env, a driver's config, services, constraints) use [`Text::parts`].
/// Where it does not, as in a template's `data`, the text is [`Text::as_str`], `${...}` and all.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Text(pub String);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Part<'a> {
    Literal(&'a str),
    /// `name` is `NOMAD_PORT_http` or `attr.cpu.arch`, and `A.B` for `${env["A.B"]}`. Outside a driver's
    /// config, Nomad leaves a name that it does not know as it is `written`.
    Reference {
        name: &'a str,
        written: &'a str,
    },
}

impl Text {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Literal text and run-time references, in order. What only a shell can read, such as `${A:-b}`,
    /// is literal.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let text = self.as_str();
        let mut parts = Vec::new();
        let mut done = 0;
        for (start, _) in text.match_indices("${") {
            let Some((name, length)) = reference(&text[start..]) else { continue };
            if start > done {
                parts.push(Part::Literal(&text[done..start]));
            }
            done = start + length;
            parts.push(Part::Reference { name, written: &text[start..done] });
        }
        if done < text.len() {
            parts.push(Part::Literal(&text[done..]));
        }
        parts
    }
}

/// The name in the reference that `text` starts with, and the length of that reference.
fn reference(text: &str) -> Option<(&str, usize)> {
    let inner = text.strip_prefix("${")?.trim_start_matches(' ');
    let (inner, closer) = inner.strip_prefix("env[\"").map_or((inner, ""), |key| (key, "\"]"));
    let end = inner.find(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-' | '.'))?;
    let (name, rest) = inner.split_at(end);
    let rest = rest.strip_prefix(closer)?.trim_start_matches(' ').strip_prefix('}')?;
    (!name.is_empty()).then_some((name, text.len() - rest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_splits_into_text_and_references() {
        let text = Text(r#"é${NOMAD_IP_a-b}:${ attr.cpu.arch }${env["A.B"]} ${A:-${B}} ${} ${"#.into());
        let reference = |name, written| Part::Reference { name, written };
        assert_eq!(
            text.parts(),
            [
                Part::Literal("é"),
                reference("NOMAD_IP_a-b", "${NOMAD_IP_a-b}"),
                Part::Literal(":"),
                reference("attr.cpu.arch", "${ attr.cpu.arch }"),
                reference("A.B", r#"${env["A.B"]}"#),
                Part::Literal(" ${A:-"),
                reference("B", "${B}"),
                Part::Literal("} ${} ${"),
            ]
        );
    }
}
