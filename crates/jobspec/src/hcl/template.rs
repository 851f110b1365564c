//! Strings and heredocs with `${...}` and `%{...}`.
//!
//! Literal text is read from the source. The parser's own copy has no escapes undone within a directive,
//! and it removes indentation by other rules than Nomad's.

use std::{collections::BTreeMap, ops::Range};

use hcl_edit::template::{Directive, Element, HeredocTemplate, Interpolation, Strip, Template};

use super::{
    budget::{self, NODE},
    fault::{EvalResult, Fault},
    scope::{EvalScope, range},
    value::Val,
};

/// A template in the order of its text, whatever directives its parts are in.
enum Piece {
    /// At most one line of the literal that starts at `literal`.
    Text {
        literal: usize,
        text: String,
    },
    Marker(Strip),
}

/// The final text of each literal, by its offset.
type Literals = BTreeMap<usize, String>;

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Quoted,
    Heredoc,
    Indented,
}

impl EvalScope<'_> {
    pub fn quoted(&mut self, template: &Template) -> EvalResult<Val> {
        match template.as_single_element() {
            // By itself, an interpolation keeps its type.
            Some(Element::Interpolation(only)) => self.interpolation(only),
            _ => self.template(template, Quoting::Quoted),
        }
    }

    pub fn heredoc(&mut self, heredoc: &HeredocTemplate, written: Range<usize>) -> EvalResult<Val> {
        let is_indented = self.source.span(written).text().starts_with("<<-");
        self.template(&heredoc.template, if is_indented { Quoting::Indented } else { Quoting::Heredoc })
    }

    fn template(&mut self, template: &Template, quoting: Quoting) -> EvalResult<Val> {
        let mut pieces = Vec::new();
        self.flatten(template, quoting, &mut pieces)?;
        strip(&mut pieces);
        if quoting == Quoting::Indented {
            unindent(&mut pieces);
        }
        let mut literals = Literals::new();
        for piece in pieces {
            if let Piece::Text { literal, text } = piece {
                literals.entry(literal).or_default().push_str(&text);
            }
        }
        let mut output = String::new();
        self.render(template, &literals, &mut output)?;
        Ok(output.into())
    }

    fn flatten(&self, template: &Template, quoting: Quoting, pieces: &mut Vec<Piece>) -> EvalResult<()> {
        for element in template.iter() {
            self.budget.spend(NODE)?;
            match element {
                Element::Literal(literal) => {
                    let span = self.span(literal);
                    for line in span.text().split_inclusive('\n') {
                        self.budget.spend(NODE + line.len())?;
                        let text =
                            unescape(line, quoting == Quoting::Quoted).map_err(|fault| fault.at(&span))?;
                        pieces.push(Piece::Text { literal: span.start(), text });
                    }
                }
                Element::Interpolation(interpolation) => pieces.push(Piece::Marker(interpolation.strip)),
                Element::Directive(directive) => {
                    let (arms, end) = match &**directive {
                        Directive::If(choice) => {
                            let otherwise = choice.else_expr.as_ref().map(|arm| (arm.strip, &arm.template));
                            let then = (choice.if_expr.strip, &choice.if_expr.template);
                            ([Some(then), otherwise], choice.endif_expr.strip)
                        }
                        Directive::For(each) => (
                            [Some((each.for_expr.strip, &each.for_expr.template)), None],
                            each.endfor_expr.strip,
                        ),
                    };
                    for (strip, arm) in arms.into_iter().flatten() {
                        pieces.push(Piece::Marker(strip));
                        self.flatten(arm, quoting, pieces)?;
                    }
                    pieces.push(Piece::Marker(end));
                }
            }
        }
        Ok(())
    }

    fn interpolation(&mut self, interpolation: &Interpolation) -> EvalResult<Val> {
        if self.is_run_time(&interpolation.expr) && interpolation.strip == Strip::None {
            // Spaces and all, since it may be meant for a program that reads a template's output.
            let written = range(&interpolation.expr);
            let text = self.source.text();
            let before = text[..written.start].trim_end_matches(' ').strip_suffix("${");
            let after = text[written.end..].trim_start_matches(' ').strip_prefix('}');
            if let (Some(before), Some(after)) = (before, after) {
                return self.text(&text[before.len()..text.len() - after.len()]);
            }
        }
        self.evaluate(&interpolation.expr)
    }

    fn append(&self, text: &str, output: &mut String) -> EvalResult<()> {
        self.budget.spend(NODE + text.len())?;
        budget::admit(output.len() + text.len())?;
        output.push_str(text);
        Ok(())
    }

    fn render(&mut self, template: &Template, literals: &Literals, output: &mut String) -> EvalResult<()> {
        self.budget.spend(NODE)?;
        for element in template.iter() {
            match element {
                Element::Literal(literal) => {
                    self.append(literals.get(&range(literal).start).map_or("", String::as_str), output)?;
                }
                Element::Interpolation(interpolation) => {
                    let text = self.interpolation(interpolation)?.text();
                    self.append(&text.map_err(|fault| fault.at(&self.span(&interpolation.expr)))?, output)?;
                }
                Element::Directive(directive) => {
                    self.depth += 1;
                    let result = self.directive(directive, literals, output);
                    self.depth -= 1;
                    result?;
                }
            }
        }
        Ok(())
    }

    fn directive(
        &mut self,
        directive: &Directive,
        literals: &Literals,
        output: &mut String,
    ) -> EvalResult<()> {
        match directive {
            Directive::If(choice) => {
                if self.evaluate_as(&choice.if_expr.cond_expr, Val::bool)? {
                    self.render(&choice.if_expr.template, literals, output)?;
                } else if let Some(otherwise) = &choice.else_expr {
                    self.render(&otherwise.template, literals, output)?;
                }
            }
            Directive::For(each) => {
                let each = &each.for_expr;
                for (key, value) in self.evaluate_as(&each.collection_expr, Val::iterable)?.pairs()? {
                    let key_name = each.key_var.as_ref().map(|name| name.as_str());
                    self.binding(&[(key_name, &key), (Some(each.value_var.as_str()), &value)], |scope| {
                        scope.render(&each.template, literals, output)
                    })?;
                }
            }
        }
        Ok(())
    }
}

/// A `~` removes the white space beside it, but no further than one line.
fn strip(pieces: &mut [Piece]) {
    for at in 1..pieces.len() {
        match &mut pieces[at - 1..=at] {
            [Piece::Text { text, .. }, Piece::Marker(strip)] if strip.strip_start() => {
                text.truncate(text.trim_end().len());
            }
            [Piece::Marker(strip), Piece::Text { text, .. }] if strip.strip_end() => {
                *text = text.trim_start().to_owned();
            }
            _ => {}
        }
    }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn unindent(pieces: &mut [Piece]) {
    let mut lines = Vec::new();
    let mut starts_line = true;
    for piece in pieces {
        match piece {
            Piece::Marker(_) if starts_line => return,
            Piece::Marker(_) => {}
            Piece::Text { text, .. } => {
                let ends_line = text.ends_with('\n');
                if starts_line && !(ends_line && text.trim().is_empty()) {
                    lines.push(text);
                }
                starts_line = ends_line;
            }
        }
    }
    let indents = lines.iter().map(|line| line.chars().take_while(|c| c.is_whitespace()).count());
    let shared = indents.min().unwrap_or(0);
    for line in lines {
        *line = line.chars().skip(shared).collect();
    }
}

fn unescape(written: &str, backslashes: bool) -> EvalResult<String> {
    let mut text = String::with_capacity(written.len());
    let mut rest = written;
    while let Some(first) = rest.chars().next() {
        let coded = |digits: usize| {
            let code = u32::from_str_radix(rest.get(2..2 + digits)?, 16).ok()?;
            Some((char::from_u32(code)?, 2 + digits))
        };
        let read = match rest.as_bytes() {
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => Some((first, 2)),
            [b'\\', after @ ..] if backslashes => match after.first() {
                Some(b'n') => Some(('\n', 2)),
                Some(b'r') => Some(('\r', 2)),
                Some(b't') => Some(('\t', 2)),
                Some(&itself @ (b'"' | b'\\')) => Some((char::from(itself), 2)),
                Some(b'u') => coded(4),
                Some(b'U') => coded(8),
                _ => None,
            },
            _ => Some((first, first.len_utf8())),
        };
        let (c, length) = read.ok_or_else(|| {
            Fault::new("syntax error: a backslash here starts no escape sequence", r"write it as \\")
        })?;
        text.push(c);
        rest = &rest[length..];
    }
    Ok(text)
}
