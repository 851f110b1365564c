//! The functions that Nomad offers a job file.

mod collections;
mod encoding;
mod files;
mod format;
mod network;
mod numbers;
mod text;
mod time;
mod yaml;

use std::{
    ops::{Index, RangeInclusive},
    rc::Rc,
};

use hcl_edit::expr::{Expression, FuncCall};

use super::{
    budget::{self, Budget},
    fault::{EvalResult, Fault},
    scope::{EvalScope, range},
    types::Type,
    value::Val,
};
use crate::{finding::Finding, input::Input};

/// A name, how many arguments it takes, and what it does.
type Function = (&'static str, RangeInclusive<usize>, fn(&Call) -> EvalResult<Val>);

const MANY: usize = usize::MAX;

const FAMILIES: [&[Function]; 7] = [
    collections::FUNCTIONS,
    encoding::FUNCTIONS,
    files::FUNCTIONS,
    network::FUNCTIONS,
    numbers::FUNCTIONS,
    text::FUNCTIONS,
    time::FUNCTIONS,
];

/// These pick from a collection without walking it, so a loop may call them on a large one.
const PICKERS: [&str; 4] = ["element", "index", "length", "lookup"];

/// The arguments of a call, of a number that the function takes.
struct Call<'a> {
    arguments: &'a [Val],
    budget: &'a Budget,
    input: &'a Input,
}

impl Index<usize> for Call<'_> {
    type Output = Val;

    fn index(&self, at: usize) -> &Val {
        self.arguments.get(at).unwrap_or(&Val::Null)
    }
}

impl Call<'_> {
    fn text(&self, at: usize) -> EvalResult<Rc<str>> {
        self[at].text()
    }
}

impl EvalScope<'_> {
    pub fn call(&mut self, call: &FuncCall) -> EvalResult<Val> {
        let name = if call.name.is_namespaced() { "" } else { call.name.name.as_str() };
        let written: Vec<_> = call.args.iter().collect();
        match (name, written.as_slice()) {
            ("try", [earlier @ .., last]) => {
                for expression in earlier {
                    if let Some(value) = self.attempt(expression)? {
                        return Ok(value);
                    }
                }
                self.evaluate(last)
            }
            ("can", [expression]) => Ok(Val::Bool(self.attempt(expression)?.is_some())),
            ("convert", [expression, kind]) => {
                let value = self.evaluate(expression)?;
                self.budget.spend(value.size() + range(*kind).len())?;
                Type::read(kind)?.convert(&value)
            }
            ("try" | "can" | "convert", _) => {
                Err(format!("{name}() has the wrong number of arguments").into())
            }
            _ => self.call_with_values(name, call),
        }
    }

    fn attempt(&mut self, expression: &Expression) -> EvalResult<Option<Val>> {
        match self.evaluate(expression) {
            Err(fault) if fault.is_limit => Err(fault),
            // Describing a fault is dearer than a step.
            Err(_) => self.budget.spend(8 * budget::NODE).map(|()| None),
            Ok(value) => Ok(Some(value)),
        }
    }

    fn call_with_values(&mut self, name: &str, call: &FuncCall) -> EvalResult<Val> {
        let Some((_, takes, function)) = FAMILIES.into_iter().flatten().find(|function| function.0 == name)
        else {
            return Err(unknown(call.name.name.as_str()));
        };
        let mut arguments =
            call.args.iter().map(|argument| self.evaluate(argument)).collect::<EvalResult<Vec<_>>>()?;
        if call.args.expand_final()
            && let Some(last) = arguments.pop()
        {
            self.budget.spend(last.size())?;
            arguments.extend_from_slice(last.items()?);
        }
        if !takes.contains(&arguments.len()) {
            let takes = match (*takes.start(), *takes.end()) {
                (least, MANY) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            return Err(format!("{name}() is given {} arguments, and takes {takes}", arguments.len()).into());
        }
        let walks = !PICKERS.contains(&name);
        let read = arguments.iter().filter(|argument| walks || matches!(argument, Val::Text(_)));
        self.budget.spend(read.map(Val::size).fold(budget::NODE, usize::saturating_add))?;
        let value = function(&Call { arguments: &arguments, budget: &self.budget, input: self.input });
        let value = value.map_err(|fault| fault.within(&format!("{name}()")))?;
        if walks {
            budget::admit(value.size())?;
            self.budget.spend(value.size())?;
        }
        if name == "uuidv4" {
            self.report(Finding::warning(
                &self.span(&call.name.name),
                "uuidv4() gives another value each time, so each import changes the job",
                "keep it if every run should replace the pods; otherwise write a fixed value",
            ));
        }
        Ok(value)
    }
}

fn unknown(name: &str) -> Fault {
    let advice = match name {
        "bcrypt" | "rsadecrypt" => {
            let advice = "compute the value beforehand, and pass it with --var or keep it in a Secret";
            return Fault::limit(format!("Drover does not have the function {name}()"), advice);
        }
        "timestamp" | "uuid" => "pass the value with --var",
        "templatefile" => "use file(), or a heredoc with ${...}",
        "tostring" | "tonumber" | "tobool" | "tolist" | "toset" | "tomap" => "use convert(VALUE, TYPE)",
        _ => "correct the name; if this `${` is meant for another program, write it as `$${`",
    };
    Fault::new(format!("Nomad job files have no function {name}()"), advice)
}

#[cfg(test)]
pub fn names() -> Vec<&'static str> {
    FAMILIES.into_iter().flatten().map(|function| function.0).collect()
}
