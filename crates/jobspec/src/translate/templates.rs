//! A task's `template` blocks. Each is parsed by the engine that will render it.

use std::collections::BTreeSet;

use drover_api::{AttributeName, File, OnChange, Script, build};
use drover_template as template;

use super::{
    directories::{self, Place, Root},
    placement,
    reader::{Reader, Spanned},
    scope::{NODE_ADDRESS, NODE_NAME, Piece, Scope},
};
use crate::source::Span;

const DEFAULT_MODE: u16 = 0o644;
const LONGEST: usize = 262_144;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Restart,
    Nothing,
    Signal,
    Script,
}

pub struct Template {
    /// All but its name, path and containers.
    pub file: File,
    /// `None` for one that is no file in Nomad.
    pub place: Option<Place>,
    /// The file that its text is read from.
    pub source: Option<Spanned<Place>>,
    /// Lines that go before its text where it is read as variables, and not where it is a file.
    pub head: String,
    pub reads_vault: bool,
    pub is_rendered_in_pod: bool,
    pub span: Span,
}

impl Template {
    fn new(file: File, span: &Span) -> Self {
        Self {
            file,
            place: None,
            source: None,
            head: String::new(),
            reads_vault: false,
            is_rendered_in_pod: false,
            span: span.clone(),
        }
    }

    /// Variables that hold attributes of the node. As in Nomad, a task keeps those that it started with.
    pub fn of_the_node(text: String, span: &Span) -> Self {
        Self::new(build!(File { env: true, on_change: OnChange::Ignore, template: text }), span)
    }

    pub fn of_hosts(text: String, span: &Span) -> Self {
        Self::new(
            build!(File { hosts: true, consul_lookups: true, on_change: OnChange::Update, template: text }),
            span,
        )
    }
}

/// Also adds the variables that they set to the scope. `job` is the job's ID in Nomad.
pub fn read(task: &mut Reader, scope: &mut Scope, job: &str) -> Vec<Template> {
    let mut templates: Vec<_> =
        task.blocks("template").into_iter().filter_map(|block| read_template(block, scope, job)).collect();
    for template in templates.iter_mut().filter(|template| template.file.env) {
        scope.has_env_templates = true;
        override_env(template, scope);
    }
    templates
}

fn read_template(mut block: Reader, scope: &Scope, job: &str) -> Option<Template> {
    let (report, span) = (block.report, block.span);
    let mut file = build!(File {
        env: block.on("env").is_some(),
        left_delimiter: block.text("left_delimiter").map(|text| text.value).filter(|text| text != "{{"),
        right_delimiter: block.text("right_delimiter").map(|text| text.value).filter(|text| text != "}}"),
        mode: mode(&mut block),
        uid: block.number("uid", -1..=i64::from(i32::MAX)).and_then(|id| id.value.try_into().ok()),
        gid: block.number("gid", -1..=i64::from(i32::MAX)).and_then(|id| id.value.try_into().ok()),
        error_on_missing_key: block.on("error_on_missing_key").is_none().then_some(false)
    });
    let place = block.required("destination").and_then(|path| Place::read(scope, &path));
    let changes = [
        ("restart", Change::Restart),
        ("noop", Change::Nothing),
        ("signal", Change::Signal),
        ("script", Change::Script),
    ];
    let change = block.choice("change_mode", &changes);
    let (signal, script) =
        (block.signal("change_signal"), block.block("change_script").and_then(|block| script(block, scope)));
    let once = block.on("once").is_some();
    if let Some(mut wait) = block.block("wait") {
        file.debounce = wait.duration("min").map(|least| least.value).filter(|least| !least.0.is_zero());
        if let Some(most) =
            wait.duration("max").filter(|most| Some(most.0) != file.debounce.map(|least| least.0 * 4))
        {
            report.warn(&most.span, "`max` is left out: the longest wait is four times `min`", "remove it");
        }
    }
    if let Some(splay) = block.duration("splay").filter(|splay| splay.0.as_secs() != 5) {
        report.warn(&splay.span, "`splay` is left out: tasks restart at the pace of `update`", "remove it");
    }
    block.leave_out(&["vault_grace"], "Nomad no longer reads it either", "remove it");
    let data = block.text("data").unwrap_or_else(|| Spanned::new(String::new(), span));
    let source = block.text("source").and_then(|path| source(scope, &path));
    let mut template = Template { source, is_rendered_in_pod: true, ..Template::new(File::default(), span) };
    let mut can_change = true;
    file.consul_lookups = true;
    if template.source.is_none() {
        file.template = data.value;
        let parsed = parse(scope, &file, &data.span)?;
        check_lookups(scope, job, &parsed, &data.span);
        (template.reads_vault, template.is_rendered_in_pod) = (parsed.reads_vault(), parsed.needs_pod());
        can_change = parsed.can_change();
        file.consul_lookups = !parsed.literal_arguments("service").is_empty();
    }
    let lacks = |key: &str| {
        let message = format!("this `change_mode` needs `{key}`");
        report.refuse(change.as_ref().map_or(span, |change| &change.span), message, "add it");
    };
    match change.as_ref().map_or(Change::Restart, |change| change.value) {
        Change::Signal if signal.is_none() => lacks("change_signal"),
        Change::Script if script.is_none() => lacks("change_script"),
        _ if once || !can_change => file.on_change = OnChange::Ignore,
        Change::Restart => file.on_change = OnChange::RestartTask,
        Change::Nothing => file.on_change = OnChange::Update,
        Change::Signal => {
            (file.on_change, file.signal) = (OnChange::Signal, signal.map(|signal| signal.value))
        }
        Change::Script => (file.on_change, file.script) = (OnChange::Script, script),
    }
    let place = place?;
    if place.rest.is_empty() {
        report.refuse(&place.span, "this is a directory", "add the file's name");
    }
    Some(Template { file, place: Some(place.value), ..template })
}

/// Nomad reads the node's own files only if its agent is told to.
fn source(scope: &Scope, path: &Spanned<String>) -> Option<Spanned<Place>> {
    let place = Place::read(scope, path)?;
    if path.starts_with('/') && place.root == Root::Task {
        let message = "a template's text cannot come from a file of the node";
        scope.report.refuse(&path.span, message, "put the text in `data`, as with data = file(\"...\")");
    }
    Some(place)
}

fn script(mut block: Reader, scope: &Scope) -> Option<Script> {
    let words: Vec<_> = block.required("command").into_iter().chain(block.list("args")).collect();
    let script = build!(Script {
        command: words.iter().map(|word| scope.argument(word)).collect(),
        timeout: block
            .duration("timeout")
            .map(|timeout| timeout.value)
            .filter(|timeout| !timeout.0.is_zero()),
        fail_on_error: block.on("fail_on_error").is_some(),
    });
    Some(script).filter(|script| !script.command.is_empty())
}

fn mode(block: &mut Reader) -> Option<u16> {
    let perms = block.parsed("perms", "octal digits up to 777", |digits| {
        u16::from_str_radix(digits, 8).ok().filter(|&bits| bits <= 0o777)
    });
    perms.map(|perms| perms.value).filter(|&mode| mode != DEFAULT_MODE)
}

fn delimiters(file: &File) -> (&str, &str) {
    (file.left_delimiter.as_deref().unwrap_or("{{"), file.right_delimiter.as_deref().unwrap_or("}}"))
}

fn parse(scope: &Scope, file: &File, span: &Span) -> Option<template::Template> {
    if file.template.chars().count() > LONGEST {
        scope.report.refuse(
            span,
            format!("the template is over {LONGEST} characters"),
            "put the file in the image",
        );
        return None;
    }
    let (left, right) = delimiters(file);
    let parsed = template::Template::parse(&file.template, left, right).map(|parsed| {
        parsed.with_error_on_missing_key(file.error_on_missing_key.unwrap_or(true)).with_consul_lookups(true)
    });
    let error = match parsed.and_then(|parsed| parsed.check().map(|()| parsed)) {
        Ok(parsed) => return Some(parsed),
        Err(error) => error,
    };
    let line = error
        .line()
        .checked_sub(1)
        .and_then(|index| file.template.lines().nth(index))
        .unwrap_or_default()
        .trim();
    let span = if line.is_empty() { span.clone() } else { span.narrow(line) };
    let waiver = match error.missing_feature() {
        Some(template::MissingFeature::ServiceMesh) => "connect",
        _ => "template",
    };
    let message = format!("the template cannot be rendered, at its {error}");
    scope.report.refuse_waivable(waiver, &span, &message, "change the template", "it is left out");
    None
}

/// Warns of what the template reads and may not find.
fn check_lookups(scope: &Scope, job: &str, parsed: &template::Template, span: &Span) {
    let arguments = |functions: &[&str]| -> Vec<_> {
        functions.iter().flat_map(|function| parsed.literal_arguments(function)).collect()
    };
    for name in arguments(&["env", "mustEnv", "envOrDefault"]).into_iter().flatten() {
        check_variable(scope, &name, parsed.needs_pod(), span);
    }
    let or_computed = |argument: Option<String>| argument.unwrap_or_else(|| "...".to_owned());
    let secrets: BTreeSet<_> =
        arguments(&["nomadVar", "nomadVarExists"]).into_iter().map(or_computed).collect();
    let directory = |key: String| key.rsplit_once('/').map(|(path, _)| path.to_owned()).unwrap_or(key);
    let single = arguments(&["key", "keyOrDefault", "keyExists"]).into_iter().map(|key| key.map(directory));
    let keys: BTreeSet<_> =
        single.chain(arguments(&["ls", "safeLs", "tree", "safeTree"])).map(or_computed).collect();
    let grant = "and add the namespace to the chart's rbac.secretNamespaces";
    for (paths, function, label, more) in [
        (&secrets, "nomadVar", "source", ". `drover var put` and `nomad var put` make such a Secret"),
        (&keys, "key", "keys", ". A ConfigMap will do for keys that every viewer of the namespace may read"),
    ] {
        if let Some(first) = paths.first() {
            let listed = Vec::from_iter(paths.iter().cloned()).join(", ");
            let advice = format!(
                "create each with the label drover.dev/files={label} and the annotation drover.dev/path, {grant}{more}"
            );
            let message = format!("`{function}` reads a Secret for each path: {listed}");
            scope.report.warn(&span.narrow(first), message, advice);
        }
    }
    for path in &secrets {
        if let Some((_, namespace)) = path.split_once('@') {
            let message =
                format!("{path} is read only if the namespace {namespace} shares it, or is the job's own");
            let advice = format!(
                "annotate its Secret there with drover.dev/shared-with={job}@NAMESPACE, for the job's namespace"
            );
            scope.report.warn(&span.narrow(path), message, advice);
            continue;
        }
        let Some(below) = path.strip_prefix("nomad/jobs/") else { continue };
        if directories::below(below, job).is_none() {
            let owner = below.split('/').next().unwrap_or(below);
            let message =
                format!("{path} belongs to the job {owner}, and no other reads it unless it is shared");
            let advice = format!("annotate its Secret with drover.dev/shared-with={job}");
            scope.report.warn(&span.narrow(path), message, advice);
        }
    }
}

fn check_variable(scope: &Scope, name: &str, is_rendered_in_pod: bool, span: &Span) {
    let here = || span.narrow(&format!("\"{name}\""));
    let is_missing = if placement::is_attribute(name) {
        name.parse::<AttributeName>().is_err()
    } else {
        (name.starts_with("NOMAD_") || name.starts_with("VAULT_")) && !scope.knows(name)
    };
    if is_missing {
        let advice = "set it in `env`, or as meta of each Node and read meta.<key>";
        scope.report.warn(
            &here(),
            format!("nothing here sets {name}, so the template finds it empty"),
            advice,
        );
    } else if !is_rendered_in_pod && scope.defined().any(|(defined, _)| defined == name) {
        // Such a variable is made from another file, and one file does not see another's.
        let is_rendered = |piece: &Piece| matches!(piece, Piece::Attribute(name) if name != NODE_NAME && name != NODE_ADDRESS);
        if scope.pieces(&Spanned::new(format!("${{{name}}}"), span), true).iter().any(is_rendered) {
            let message =
                format!("a template cannot read {name}, which is made from an attribute of the node");
            scope.report.refuse(&here(), message, "read the attribute itself, as with env \"meta.rack\"");
        }
    }
}

/// In Nomad a template's variable wins over the task's `env`, and in a pod it loses. So the value in `env`
/// moves to the head of the template, where a later line wins over it.
fn override_env(template: &mut Template, scope: &mut Scope) {
    let (left, right) = delimiters(&template.file);
    let is_name = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    let starts = template.file.template.lines().flat_map(|line| line.split(right));
    let names = starts
        .filter_map(|start| Some(start.trim_start().trim_start_matches("export ").split_once('=')?.0.trim()));
    let mut head = String::new();
    for name in names.filter(is_name) {
        let given = scope.defined().find(|(defined, _)| *defined == name).map(|(_, value)| value.clone());
        if let Some(given) = given {
            match scope.known(&given).filter(|value| !value.contains(left)) {
                Some(value) => head.push_str(&format!("{name}={}\n", serde_json::Value::from(value))),
                None => scope.report.warn(
                    &given.span,
                    "this value is left out: a template sets the variable",
                    "remove it",
                ),
            }
        }
        scope.render(name);
    }
    if !head.is_empty() {
        // The template may begin by trimming the line end before it.
        let guard = format!("{left} \"\" {right}");
        let guard = if template.file.template.trim_start().starts_with(left) { &guard } else { "" };
        template.head = format!("{head}{guard}");
    }
}
