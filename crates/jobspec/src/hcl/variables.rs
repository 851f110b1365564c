//! `variable` and `variables` blocks, and the values that the user gives them.

use std::{collections::BTreeMap, sync::Arc};

use hcl_edit::{
    expr::Expression,
    structure::{Block, Body},
};

use super::{
    fault::{EvalResult, Fault},
    scope::{EvalScope, range},
    syntax,
    types::Type,
    value::{Entries, Val},
};
use crate::{
    finding::Finding,
    input::File,
    json,
    source::{Source, Span},
    tree::Data,
};

struct Variable<'a> {
    span: Span,
    /// `None` if there is neither a type nor a default.
    kind: Option<Type>,
    value: Option<Val>,
    /// Whether a value was refused, so that there is no need to say that it has none.
    is_refused: bool,
    validations: Vec<&'a Block>,
}

type Declared<'a> = BTreeMap<&'a str, Variable<'a>>;

impl<'a> EvalScope<'a> {
    /// Gives every variable its value, or reports why not.
    pub fn set_variables(&mut self, file: &'a Body) {
        let mut declared = Declared::new();
        for block in file.blocks() {
            if let Err(fault) = self.declare(block, &mut declared) {
                self.report(fault.at(&self.header(block)));
            }
        }
        if self.is_refused() {
            return;
        }
        self.assign_all(&mut declared);
        let mut values = Entries::new();
        let mut declared: Vec<_> = declared.into_iter().collect();
        declared.sort_by_key(|(_, variable)| variable.span.start());
        for (name, variable) in &declared {
            match &variable.value {
                Some(value) => drop(values.insert((*name).into(), value.clone())),
                None if variable.is_refused => {}
                None => self.report(Finding::refusal(
                    &variable.span,
                    format!("variable {name:?} is not set"),
                    format!(
                        "pass --var {name}=VALUE or --var-file, set NOMAD_VAR_{name}, or give it a default"
                    ),
                )),
            }
        }
        self.variables = Some(values);
        if self.is_refused() {
            return;
        }
        for (name, variable) in &declared {
            for rule in &variable.validations {
                if let Err(fault) = self.validate(name, rule) {
                    self.report(fault.at(&self.header(rule)));
                }
            }
        }
    }

    fn declare(&mut self, block: &'a Block, declared: &mut Declared<'a>) -> EvalResult<()> {
        let mut add = |name: &'a str, variable: Variable<'a>| {
            let span = variable.span.clone();
            match declared.insert(name, variable) {
                Some(_) => {
                    Err(Fault::new(format!("variable {name:?} is declared twice"), "remove one").at(&span))
                }
                None => Ok(()),
            }
        };
        match (block.ident.as_str(), block.labels.as_slice()) {
            ("variable", [name]) => {
                if let Some(sensitive) = block.body.get_attribute("sensitive") {
                    let message =
                        "`sensitive` would protect nothing: a variable's value is written into the Job";
                    let advice =
                        "remove it, as Nomad requires too, and read secrets with nomadVar in a template";
                    return Err(Fault::new(message, advice).at(&self.span(sensitive)));
                }
                self.allow(&block.body, &["type", "default", "description"], &["validation"])?;
                let [kind, default] = ["type", "default"].map(|key| block.body.get_attribute(key));
                let kind =
                    kind.map(|kind| Type::read(&kind.value).map_err(|fault| fault.at(&self.span(kind))));
                let default = default.map(|default| &default.value);
                let variable = self.variable(self.header(block), kind.transpose()?, default)?;
                add(name.as_str(), Variable { validations: block.body.blocks().collect(), ..variable })
            }
            ("variable", _) => Err(Fault::new("a variable has one name", "write variable \"NAME\" { ... }")),
            ("variables", _) => self.only_attributes(block)?.try_for_each(|attribute| {
                add(
                    attribute.key.as_str(),
                    self.variable(self.span(attribute), None, Some(&attribute.value))?,
                )
            }),
            _ => Ok(()),
        }
    }

    fn variable(
        &mut self,
        span: Span,
        kind: Option<Type>,
        default: Option<&Expression>,
    ) -> EvalResult<Variable<'a>> {
        let mut variable = Variable { span, kind, value: None, is_refused: false, validations: Vec::new() };
        if let Some(default) = default {
            let value = self.evaluate(default)?;
            self.budget.spend(value.size())?;
            let converted = variable.kind.get_or_insert_with(|| Type::of(&value)).convert(&value);
            variable.value = Some(converted.map_err(|fault| fault.at(&self.span(default)))?);
        }
        Ok(variable)
    }

    fn assign_all(&mut self, declared: &mut Declared) {
        let given = &self.input.variables;
        for (key, text) in &given.environment {
            // The environment serves many files, so a name that this one lacks is no mistake.
            if let Some(variable) = key.strip_prefix("NOMAD_VAR_").and_then(|name| declared.get_mut(name)) {
                self.assign_text(variable, key, text);
            }
        }
        for file in &given.files {
            match self.read_values(file) {
                Ok(values) => {
                    for (name, span, value) in values {
                        match declared.get_mut(name.as_str()) {
                            Some(variable) => {
                                self.assign(variable, value, &format!("variable {name:?}"), &span)
                            }
                            None => self.report(Finding::warning(
                                &span,
                                format!("the job declares no variable {name:?}, so this value is not used"),
                                "correct the name, unless the value is for another job",
                            )),
                        }
                    }
                }
                Err(finding) => self.report(finding),
            }
        }
        for argument in &given.arguments {
            let Some((name, text)) = argument.split_once('=') else {
                self.report(Finding::unplaced("a --var has no value", "write --var NAME=VALUE"));
                continue;
            };
            if let Some(variable) = declared.get_mut(name) {
                self.assign_text(variable, &format!("--var {name}"), text);
                continue;
            }
            let advice = match declared.keys().copied().collect::<Vec<_>>().join(", ") {
                names if names.is_empty() => "the job has no variables: leave it out".to_owned(),
                names => format!("its variables are {names}"),
            };
            self.report(Finding::unplaced(
                format!("--var {name}: the job declares no such variable"),
                advice,
            ));
        }
    }

    /// Text stands for itself where a simple value is wanted, and is an expression elsewhere.
    fn assign_text(&mut self, variable: &mut Variable, origin: &str, text: &str) {
        let value = match variable.kind {
            None | Some(Type::String | Type::Number | Type::Bool) => Ok(text.into()),
            _ => {
                let source = Source::new(origin, text.trim());
                let parsed = syntax::expression(&source);
                match parsed {
                    // Where any type will do, a bare word is far likelier a string than a reference.
                    Ok(word) if self.is_run_time(&word) => Ok(text.into()),
                    Err(_) if variable.kind == Some(Type::Any) && !text.starts_with(['[', '{', '"']) => {
                        Ok(text.into())
                    }
                    parsed => parsed.and_then(|expression| self.evaluate_in(&source, &expression)),
                }
            }
        };
        let span = variable.span.clone();
        self.assign(variable, value, origin, &span);
    }

    fn assign(&mut self, variable: &mut Variable, value: EvalResult<Val>, origin: &str, span: &Span) {
        let kind = variable.kind.as_ref().unwrap_or(&Type::Any);
        match value.and_then(|value| self.budget.spend(value.size()).and_then(|()| kind.convert(&value))) {
            Ok(value) => variable.value = Some(value),
            Err(fault) => {
                variable.is_refused = true;
                self.report(fault.within(origin).at(span));
            }
        }
    }

    fn evaluate_in(&mut self, source: &Arc<Source>, expression: &Expression) -> EvalResult<Val> {
        let job = std::mem::replace(&mut self.source, Arc::clone(source));
        let value = self.evaluate(expression);
        self.source = job;
        value
    }

    fn read_values(&mut self, file: &File) -> Result<Vec<(String, Span, EvalResult<Val>)>, Finding> {
        let source = file.source()?;
        let not_values =
            |span: &Span| Finding::refusal(span, "a variable file holds only values", "write NAME = VALUE");
        if json::is_json(&source) {
            let document = json::parse(&source)?;
            let Data::Object(entries) = document.data else { return Err(not_values(&document.span)) };
            return Ok(entries
                .into_iter()
                .map(|entry| (entry.name, entry.span, Val::from_tree(&entry.value)))
                .collect());
        }
        let body = syntax::body(&source)?;
        if let Some(block) = body.blocks().next() {
            return Err(not_values(&source.span(range(block))));
        }
        let values = body.attributes().map(|attribute| {
            let span = source.span(range(attribute));
            (attribute.key.as_str().to_owned(), span, self.evaluate_in(&source, &attribute.value))
        });
        Ok(values.collect())
    }

    fn validate(&mut self, name: &str, rule: &Block) -> EvalResult<()> {
        let keys = ["condition", "error_message"];
        self.allow(&rule.body, &keys, &[])?;
        let [Some(condition), Some(message)] = keys.map(|key| rule.body.get_attribute(key)) else {
            return Err(Fault::new(
                "a validation needs a condition and an error_message",
                "add what is missing",
            ));
        };
        if self.evaluate_as(&condition.value, Val::bool)? {
            return Ok(());
        }
        let message =
            format!("variable {name:?} is not valid: {}", self.evaluate_as(&message.value, Val::text)?);
        Err(Fault::new(message, "give it a value that meets this condition").at(&self.span(condition)))
    }
}
