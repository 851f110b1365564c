//! A task's `template` blocks. Each is parsed by the engine that will render it.

use std::{collections::BTreeSet, sync::LazyLock};

use drover_api::{AttributeName, File, OnChange, build};
use drover_template as template;
use regex::{Captures, Regex};

use super::{
    directories::{self, Place},
    placement,
    reader::{Reader, Spanned},
    scope::{NODE_ADDRESS, NODE_NAME, Piece, Scope},
};
use crate::source::Span;

const DEFAULT_MODE: u16 = 0o644;
const WORLD_READABLE: u16 = 0o004;
const LONGEST: usize = 262_144;

/// A call that looks something up, and its first argument if that is written out.
static LOOKUP: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let functions = "env|mustEnv|envOrDefault|nomadVar|nomadVarExists|key|keyOrDefault|keyExists|ls|safeLs|\
                     service|services|nomadService|nomadServices";
    Regex::new(&format!(r#"(?:^|[\s(|-])({functions})\b(?:\s+"([^"]*)")?"#)).ok()
});

/// A call of `service` up to the name that it is given, which follows any tag, and that name.
static CONSUL_LOOKUP: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"((?:^|[\s(|-])service\s+"(?:[^"@|]*\.)?)([^"@|.]+)"#).ok());

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Restart,
    Nothing,
    Notify,
}

pub struct Template {
    /// All but its name, path and containers.
    pub file: File,
    /// `None` for variables that no file has in Nomad.
    pub place: Option<Place>,
    /// Its content can change, and the task is to run on with the new one.
    pub is_live: bool,
    pub span: Span,
}

impl Template {
    /// Variables that hold attributes of the node. As in Nomad, a task keeps those that it started with.
    pub fn of_the_node(text: String, span: &Span) -> Self {
        let file = build!(File { env: true, on_change: OnChange::Ignore, template: text });
        Self { file, place: None, is_live: false, span: span.clone() }
    }

    /// A rendered file belongs to root. Only the containers that mount it gain by this.
    pub fn open_to_all_users(&mut self) {
        self.file.mode = self.file.mode.map(for_all_users).filter(|&mode| mode != DEFAULT_MODE);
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
        mode: mode(&mut block)
    });
    let place = block.required("destination").and_then(|path| Place::read(scope, &path));
    let changes = [
        ("restart", Change::Restart),
        ("noop", Change::Nothing),
        ("signal", Change::Notify),
        ("script", Change::Notify),
    ];
    let change = block.choice("change_mode", &changes);
    // Without their mode they do nothing, and with it the warning below covers them.
    let _ = (block.skip("change_signal"), block.skip("change_script"));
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
        report.warn(&splay.span, "`splay` is left out: pods restart at the pace of `update`", "remove it");
    }
    // A missing item always fails the rendering, which is all that `true` asks for.
    block.flag("error_on_missing_key");
    block.leave_out(&["vault_grace"], "Nomad no longer reads it either", "remove it");
    let data = block.text("data").unwrap_or_else(|| Spanned::new(String::new(), span));
    if let Some(source) = block.text("source") {
        let advice = "put the text in `data`, as with data = file(\"...\")";
        report.refuse_waivable(
            "template",
            &source.span,
            "a template's text must be in the Job, and cannot come from an artifact or the node",
            advice,
            "it is left out",
        );
        return None;
    }
    file.template = with_lower_case_services(&data, &file);
    check_syntax(scope, &file, &data.span)?;

    let can_change = lookups(scope, job, &file, &data.span);
    let mut is_live = false;
    match change.as_ref().map(|change| (change.value, &change.span)).filter(|_| can_change && !once) {
        Some((Change::Nothing, _)) => (file.on_change, is_live) = (OnChange::Ignore, true),
        Some((Change::Notify, span)) => report.warn(
            span,
            "new content replaces the pod, since Drover sends no signal and runs no script",
            "if the task watches the file, use \"noop\" and give the file a directory of its own",
        ),
        _ if once && can_change => file.on_change = OnChange::Ignore,
        _ => {}
    }
    let place = place?;
    if place.rest.is_empty() {
        report.refuse(&place.span, "this is a directory", "add the file's name");
    }
    Some(Template { file, place: Some(place.value), is_live, span: span.clone() })
}

fn mode(block: &mut Reader) -> Option<u16> {
    let perms = block.parsed("perms", "octal digits up to 777", |digits| {
        u16::from_str_radix(digits, 8).ok().filter(|&bits| bits <= 0o777)
    });
    let mut mode = perms.map_or(DEFAULT_MODE, |perms| perms.value);
    let owners = ["uid", "gid"].map(|key| block.number(key, -1..=i64::from(u32::MAX)));
    if let Some(owner) = owners.into_iter().flatten().find(|owner| owner.value > 0) {
        let message = "the file belongs to root, so it is made readable by all of the container's users";
        block.report.warn(&owner.span, message, "to narrow that, set the pod's fsGroup and the file's mode");
        mode = for_all_users(mode);
    }
    Some(mode).filter(|&mode| mode != DEFAULT_MODE)
}

/// Consul ignores the case of a service's name, and the catalog has such a service in lower case.
fn with_lower_case_services(template: &str, file: &File) -> String {
    let (left, right) = delimiters(file);
    let Some(lookup) = CONSUL_LOOKUP.as_ref() else { return template.to_owned() };
    let lower = |found: &Captures| format!("{}{}", &found[1], found[2].to_ascii_lowercase());
    let mut stretches = template.split(left);
    let mut lowered = stretches.next().unwrap_or_default().to_owned();
    for stretch in stretches {
        let (action, text) = stretch.split_at(stretch.find(right).unwrap_or(stretch.len()));
        lowered.extend([left, &lookup.replace_all(action, lower), text]);
    }
    lowered
}

/// Lets every user read the file, and run it if its owner can.
fn for_all_users(mode: u16) -> u16 {
    mode | WORLD_READABLE | mode >> 6 & 1
}

fn delimiters(file: &File) -> (&str, &str) {
    (file.left_delimiter.as_deref().unwrap_or("{{"), file.right_delimiter.as_deref().unwrap_or("}}"))
}

fn check_syntax(scope: &Scope, file: &File, span: &Span) -> Option<()> {
    if file.template.chars().count() > LONGEST {
        scope.report.refuse(
            span,
            format!("the template is over {LONGEST} characters"),
            "put the file in the image",
        );
        return None;
    }
    let (left, right) = delimiters(file);
    let Err(error) = template::Template::parse(&file.template, left, right) else { return Some(()) };
    let line = error
        .line()
        .checked_sub(1)
        .and_then(|index| file.template.lines().nth(index))
        .unwrap_or_default()
        .trim();
    let span = if line.is_empty() { span.clone() } else { span.narrow(line) };
    let waiver = match error.missing_feature() {
        Some(template::MissingFeature::ServiceMesh) => "connect",
        None => "template",
    };
    let message = format!("the template cannot be rendered, at its {error}");
    scope.report.refuse_waivable(waiver, &span, &message, "change the template", "it is left out");
    None
}

/// Warns of what the template reads and may not find. Returns whether any of it can change.
fn lookups(scope: &Scope, job: &str, file: &File, span: &Span) -> bool {
    let (left, right) = delimiters(file);
    let actions =
        file.template.split(left).skip(1).map(|stretch| stretch.split(right).next().unwrap_or(stretch));
    let calls = actions.flat_map(|action| LOOKUP.iter().flat_map(move |lookup| lookup.captures_iter(action)));
    let (mut secrets, mut keys, mut can_change) = (BTreeSet::new(), BTreeSet::new(), false);
    for call in calls {
        let (function, argument) = (&call[1], call.get(2).map(|argument| argument.as_str()));
        match function {
            "env" | "mustEnv" | "envOrDefault" => {
                if let Some(name) = argument {
                    check_variable(scope, name, span);
                }
            }
            "nomadVar" | "nomadVarExists" => drop(secrets.insert(argument.unwrap_or("..."))),
            "ls" | "safeLs" => drop(keys.insert(argument.unwrap_or("..."))),
            "key" | "keyOrDefault" | "keyExists" => {
                keys.insert(argument.map_or("...", |key| key.rsplit_once('/').map_or(key, |(path, _)| path)));
            }
            _ => {}
        }
        can_change |= !function.to_lowercase().contains("env");
    }
    let grant = "and add the namespace to the chart's rbac.secretNamespaces";
    for (paths, function, label, more) in [
        (&secrets, "nomadVar", "source", ""),
        (&keys, "key", "keys", ". A ConfigMap will do for keys that every viewer of the namespace may read"),
    ] {
        if let Some(first) = paths.first() {
            let listed = Vec::from_iter(paths.iter().copied()).join(", ");
            let advice = format!(
                "create each with the label drover.dev/files={label} and the annotation drover.dev/path, {grant}{more}"
            );
            let message = format!("`{function}` reads a Secret for each path: {listed}");
            scope.report.warn(&span.narrow(first), message, advice);
        }
    }
    for path in secrets {
        let Some(below) = path.strip_prefix("nomad/jobs/") else { continue };
        if directories::below(below, job).is_none() {
            let owner = below.split('/').next().unwrap_or(below);
            let message =
                format!("{path} belongs to the job {owner}, and no other reads it unless it is shared");
            let advice = format!("annotate its Secret with drover.dev/shared-with={job}");
            scope.report.warn(&span.narrow(path), message, advice);
        }
    }
    can_change
}

fn check_variable(scope: &Scope, name: &str, span: &Span) {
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
    } else if scope.defined().any(|(defined, _)| defined == name) {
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
        template.file.template = format!("{head}{guard}{}", template.file.template);
    }
}
