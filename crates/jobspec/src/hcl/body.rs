//! Blocks and attributes to the evaluated tree, with `dynamic` blocks expanded.

use std::collections::BTreeMap;

use hcl_edit::{expr::Expression, structure as written};

use super::{
    budget::{self, LARGEST_VALUE, NODE},
    fault::{EvalResult, Fault},
    scope::{EvalScope, range},
    value::Val,
};
use crate::{
    finding::Finding,
    source::Span,
    tree::{Attribute, Block, Body, Data, Text, Value},
};

impl EvalScope<'_> {
    /// The span of a block's kind and labels.
    pub fn header(&self, block: &written::Block) -> Span {
        let kind = range(&block.ident);
        self.source.span(kind.start..block.labels.last().map_or(kind.end, |label| range(label).end))
    }

    /// Refuses any other attribute or block in one of the language's own blocks.
    pub fn allow(&self, body: &written::Body, attributes: &[&str], blocks: &[&str]) -> EvalResult<()> {
        let stray_attribute =
            body.attributes().map(|a| &a.key).find(|key| !attributes.contains(&key.as_str()));
        let stray_block =
            body.blocks().map(|block| &block.ident).find(|kind| !blocks.contains(&kind.as_str()));
        let Some(name) = stray_attribute.or(stray_block) else { return Ok(()) };
        let attributes = attributes.iter().map(|name| format!("{name} = ..."));
        let allowed: Vec<_> = attributes.chain(blocks.iter().map(|kind| format!("{kind} {{...}}"))).collect();
        let message = format!("`{}` does not belong here", name.as_str());
        Err(Fault::new(message, format!("expected one of: {}", allowed.join(", "))).at(&self.span(name)))
    }

    pub fn only_attributes<'b>(
        &self,
        block: &'b written::Block,
    ) -> EvalResult<impl Iterator<Item = &'b written::Attribute> + use<'b>> {
        match block.body.blocks().next().or(block.is_labeled().then_some(block)) {
            Some(stray) => {
                let message = format!("`{}` has no label and holds no blocks", block.ident.as_str());
                Err(Fault::new(message, "write NAME = VALUE, or NAME = { ... }").at(&self.header(stray)))
            }
            None => Ok(block.body.attributes()),
        }
    }

    pub fn block(&mut self, block: &written::Block) -> EvalResult<Block> {
        let labels = block.labels.iter().map(|label| label.as_str().to_owned()).collect();
        self.filled(block.ident.as_str(), labels, &block.body, self.header(block))
    }

    /// A mistake in one item is reported, and the rest are still looked at. A limit ends it all.
    fn filled(
        &mut self,
        kind: &str,
        labels: Vec<String>,
        items: &written::Body,
        span: Span,
    ) -> EvalResult<Block> {
        let named = labels.iter().map(|label| NODE + label.len()).sum::<usize>();
        self.emit(NODE + kind.len() + named).map_err(|fault| fault.at(&span))?;
        let mut body = Body::default();
        for item in items.iter() {
            let added = match item {
                written::Structure::Attribute(attribute) => self.tree(&attribute.value).and_then(|value| {
                    self.emit(attribute.key.len())?;
                    if value.data != Data::Null {
                        // The attribute of a one-line block has no span of its own.
                        let span = self.source.span(range(&attribute.key).start..range(&attribute.value).end);
                        body.attributes.push(Attribute {
                            name: attribute.key.as_str().to_owned(),
                            value,
                            span,
                        });
                    }
                    Ok(())
                }),
                written::Structure::Block(block) if block.has_ident("dynamic") => {
                    self.dynamic(block, &mut body.blocks).map_err(|fault| fault.at(&self.header(block)))
                }
                written::Structure::Block(block) => self.block(block).map(|block| body.blocks.push(block)),
            };
            match added.map_err(|fault| fault.at(&span)) {
                Err(fault) if self.budget.is_spent() || self.emitted > LARGEST_VALUE => return Err(fault),
                Err(fault) => self.report(fault),
                Ok(()) => {}
            }
        }
        Ok(Block { kind: kind.to_owned(), labels, body, span })
    }

    fn dynamic(&mut self, block: &written::Block, blocks: &mut Vec<Block>) -> EvalResult<()> {
        self.allow(&block.body, &["for_each", "iterator", "labels"], &["content"])?;
        let [each, iterator, labels] =
            ["for_each", "iterator", "labels"].map(|key| block.body.get_attribute(key).map(|a| &a.value));
        let contents: Vec<_> = block.body.blocks().collect();
        let ([kind], Some(each), [content]) = (block.labels.as_slice(), each, contents.as_slice()) else {
            let advice = "write dynamic \"KIND\" { for_each = ...  content { ... } }";
            return Err(Fault::new(
                "a dynamic block needs one label, a for_each and one content block",
                advice,
            ));
        };
        let iterator = match iterator {
            None => kind.as_str(),
            Some(Expression::Variable(name)) => name.as_str(),
            Some(Expression::String(name)) => name.as_str(),
            Some(other) => {
                return Err(
                    Fault::new("an iterator is a name", "write iterator = NAME").at(&self.span(other))
                );
            }
        };
        for (key, value) in self.evaluate_as(each, Val::iterable)?.pairs()? {
            let item = Val::map([("key".into(), key), ("value".into(), value)].into())?;
            blocks.push(self.binding(&[(Some(iterator), &item)], |scope| {
                let texts =
                    |list: &Val| list.items()?.iter().map(|label| Ok(label.text()?.to_string())).collect();
                let labels = labels.map(|labels| scope.evaluate_as(labels, texts)).transpose()?;
                scope.filled(kind.as_str(), labels.unwrap_or_default(), &content.body, scope.header(block))
            })?);
        }
        Ok(())
    }

    fn emit(&mut self, size: usize) -> EvalResult<()> {
        self.emitted += size;
        budget::admit(self.emitted)
    }

    /// The elements of a list or an object that is written out keep their own spans.
    fn tree(&mut self, expression: &Expression) -> EvalResult<Value> {
        let span = self.span(expression);
        self.emit(NODE).map_err(|fault| fault.at(&span))?;
        let data = match expression {
            Expression::Array(items) => {
                Data::List(items.iter().map(|item| self.tree(item)).collect::<EvalResult<_>>()?)
            }
            Expression::Object(object) => {
                let mut entries = Vec::<Attribute>::new();
                let mut places = BTreeMap::new();
                for (key, value) in object.iter() {
                    let name = self.key(key)?;
                    self.emit(name.len())?;
                    let span = self.source.span(range(key).start..range(value.expr()).end);
                    let entry = Attribute { name: name.to_string(), value: self.tree(value.expr())?, span };
                    let place = *places.entry(name).or_insert(entries.len());
                    match entries.get_mut(place) {
                        Some(earlier) => {
                            let message =
                                format!("{:?} is set twice, and only this value counts", entry.name);
                            self.report(Finding::warning(&entry.span, message, "remove one of the two"));
                            *earlier = entry;
                        }
                        None => entries.push(entry),
                    }
                }
                Data::Object(entries)
            }
            _ => {
                let value = self.evaluate(expression)?;
                self.emit(value.size() - NODE).map_err(|fault| fault.at(&span))?;
                return Ok(value.to_tree(&span));
            }
        };
        Ok(Value { data, span })
    }
}

impl Val {
    fn to_tree(&self, span: &Span) -> Value {
        let data = match self {
            Self::Null => Data::Null,
            Self::Bool(bool) => Data::Bool(*bool),
            Self::Number(number) => Data::Number(*number),
            Self::Text(text) => Data::Text(Text(text.to_string())),
            Self::List(items) | Self::Set(items) => {
                Data::List(items.iter().map(|v| v.to_tree(span)).collect())
            }
            Self::Map(entries) => Data::Object(
                entries
                    .iter()
                    .map(|(key, v)| Attribute {
                        name: key.to_string(),
                        value: v.to_tree(span),
                        span: span.clone(),
                    })
                    .collect(),
            ),
        };
        Value { data, span: span.clone() }
    }

    pub fn from_tree(value: &Value) -> EvalResult<Self> {
        match &value.data {
            Data::Null => Ok(Self::Null),
            Data::Bool(bool) => Ok(Self::Bool(*bool)),
            Data::Number(number) => Ok(Self::Number(*number)),
            Data::Text(text) => Ok(text.as_str().into()),
            Data::List(items) => Self::try_list(items.iter().map(Self::from_tree)),
            Data::Object(entries) => {
                let entries =
                    entries.iter().map(|e| Ok((e.name.as_str().into(), Self::from_tree(&e.value)?)));
                Self::map(entries.collect::<EvalResult<_>>()?)
            }
        }
    }
}
