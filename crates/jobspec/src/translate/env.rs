//! A container's `env`: the task's own, its meta, and what stands in for the node's attributes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector};

use super::{
    reader::Reader,
    scope::{NODE_ADDRESS, NODE_NAME, POD_ADDRESS, Piece, Scope, variable_of},
};
use crate::source::Span;

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn variable(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.to_owned(), value: Some(value.to_owned()), value_from: None }
}

/// Adds a task's `meta` and `env` to its scope.
pub fn read(task: &mut Reader, scope: &mut Scope) {
    scope.define_meta(task.map("meta"));
    for (name, mut value) in task.map("env") {
        if name == "PATH" && value.contains("${PATH}") {
            let message = format!("`env` cannot read the image's PATH, so {USUAL_PATH} stands in");
            task.report.warn(&value.span, message, "write the value out");
            value.value = value.replace("${PATH}", USUAL_PATH);
        }
        if name.is_empty() || name.contains(|c: char| c == '=' || !matches!(c, ' '..='~')) {
            task.report.refuse(
                &value.span,
                format!("{name:?} cannot name a variable"),
                "use ASCII, without =",
            );
        }
        // What is given its own value is there already.
        if value.value != format!("${{{name}}}") || !scope.knows(&name) {
            scope.define(&name, value);
        }
    }
}

/// In the order of their names, but each after those that it refers to: the kubelet looks only backwards.
pub fn own(scope: &Scope) -> Vec<EnvVar> {
    let mut waiting = BTreeMap::new();
    for (name, value) in scope.defined() {
        let named = |piece| if let Piece::Own(name) = piece { Some(name) } else { None };
        let needs: BTreeSet<_> = scope.pieces(value, false).into_iter().filter_map(named).collect();
        waiting.insert(name, (value, needs));
    }
    let mut env = Vec::new();
    while let Some(&first) = waiting.keys().next() {
        let free =
            waiting.iter().find(|(_, (_, needs))| needs.iter().all(|needed| !waiting.contains_key(needed)));
        let (name, is_circular) = free.map_or((first, true), |(&name, _)| (name, false));
        let Some((value, _)) = waiting.remove(name) else { break };
        if is_circular {
            scope.report.refuse(
                &value.span,
                format!("{name} is made from a variable that is made from itself"),
                "write the value out: `env` cannot read the image's variables",
            );
        }
        env.push(variable(name, &scope.value(value)));
    }
    env
}

/// The attributes that the scope was asked for: as variables where the kubelet knows them, and as the text
/// of an environment file otherwise.
pub fn of_the_node(scope: &Scope, task: &Span) -> (Vec<EnvVar>, Option<String>) {
    let mut attributes_by_name = BTreeMap::new();
    let (mut env, mut file) = (Vec::new(), String::new());
    let from_pod = |name: String, field_path: &str| {
        let field_ref = Some(ObjectFieldSelector { api_version: None, field_path: field_path.to_owned() });
        EnvVar { name, value: None, value_from: Some(EnvVarSource { field_ref, ..Default::default() }) }
    };
    env.extend(scope.knows(POD_ADDRESS).then(|| from_pod(POD_ADDRESS.to_owned(), "status.podIP")));
    for attribute in scope.attributes.borrow().iter() {
        let name = variable_of(attribute);
        if let Some(other) = attributes_by_name.insert(name.clone(), attribute.clone()) {
            let message = format!("{other} and {attribute} would be read through the same variable, {name}");
            scope.report.refuse(task, message, "rename one of the two keys");
        }
        match attribute.as_str() {
            NODE_NAME => env.push(from_pod(name, "spec.nodeName")),
            NODE_ADDRESS => env.push(from_pod(name, "status.hostIP")),
            _ => file.push_str(&format!("{name}={{{{ env \"{attribute}\" | toJSON }}}}\n")),
        }
    }
    (env, Some(file).filter(|file| !file.is_empty()))
}
