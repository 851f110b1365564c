//! Evaluates a job file in HCL, as Nomad's command line does before it submits a job. It reads nothing but
//! its input and the files that `file()` and its kin are allowed.

mod body;
mod budget;
mod expression;
mod fault;
mod functions;
mod number;
mod scan;
mod scope;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod types;
mod value;
mod variables;

use std::sync::Arc;

use hcl_edit::structure::Body;

#[cfg(test)]
pub use self::functions::names as function_names;
pub use self::scan::DEEPEST;
use self::{
    fault::{EvalResult, Fault},
    scope::{EvalScope, Local},
};
use super::{
    input::{Evaluated, Input},
    source::Source,
    tree::Block,
};

pub fn evaluate(input: &Input, source: &Arc<Source>) -> Evaluated {
    let file = match syntax::body(source) {
        Ok(file) => file,
        Err(refusal) => return refusal.into(),
    };
    let mut scope = EvalScope::new(input, Arc::clone(source));
    let job = job(&mut scope, &file).unwrap_or_else(|fault| {
        scope.report(fault);
        None
    });
    Evaluated { job: job.filter(|_| !scope.is_refused()), findings: scope.into_findings() }
}

/// Each stage runs only if those before it went well, since its own faults would only be their echoes.
fn job<'a>(scope: &mut EvalScope<'a>, file: &'a Body) -> EvalResult<Option<Block>> {
    scope.allow(file, &[], &["job", "variable", "variables", "locals"])?;
    let mut jobs = file.get_blocks("job");
    let Some(job) = jobs.next() else {
        let fault = Fault::new("the file has no job", "add a block: job \"NAME\" { ... }");
        return Err(fault.at(&scope.source.span(0..0)));
    };
    if let Some(second) = jobs.next() {
        return Err(Fault::new("a file holds one job", "move this one to a file of its own")
            .at(&scope.header(second)));
    }
    if job.labels.len() != 1 {
        return Err(Fault::new("a job has one name", "write job \"NAME\" { ... }").at(&scope.header(job)));
    }
    scope.set_variables(file);
    if !scope.is_refused() {
        set_locals(scope, file)?;
    }
    if scope.is_refused() { Ok(None) } else { scope.block(job).map(Some) }
}

fn set_locals<'a>(scope: &mut EvalScope<'a>, file: &'a Body) -> EvalResult<()> {
    let mut names = Vec::new();
    for block in file.get_blocks("locals") {
        for local in scope.only_attributes(block)? {
            let name = local.key.as_str();
            if scope.locals.insert(name, Local::Waiting(&local.value)).is_some() {
                return Err(Fault::new(format!("local {name:?} is defined twice"), "remove one")
                    .at(&scope.span(&local.key)));
            }
            names.push(name);
        }
    }
    for name in names {
        match scope.member("local", name) {
            Err(fault) if fault.is_limit => return Err(fault),
            Err(fault) => scope.report(fault),
            Ok(_) => {}
        }
    }
    Ok(())
}
