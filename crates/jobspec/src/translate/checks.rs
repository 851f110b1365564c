//! Checks, as probes. With `check_restart`, a check is a liveness probe of its task too.
//!
//! If all of a group's services have the same one check, that is the task's readiness probe. Otherwise each service
//! keeps its own checks, which takes a small container for each.

use drover_api::{Port, build};
use k8s_openapi::{
    api::core::v1::{ExecAction, GRPCAction, HTTPGetAction, HTTPHeader, Probe, TCPSocketAction},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{
    driver,
    lifecycle::{Role, whole_seconds},
    network::{Network, is_published},
    reader::{Reader, Spanned},
    report::Report,
    scope::{Piece, Scope, verbatim},
    services::{self, DeclaredService},
    task::Task,
};
use crate::source::Span;

/// Kubernetes' defaults.
const PERIOD_SECONDS: i32 = 10;
const TIMEOUT_SECONDS: i32 = 1;
const FAILURES: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Script,
    Http,
    Grpc,
    Tcp,
}

#[derive(Clone, Copy, Default)]
struct CheckRestart {
    limit: i32,
    grace_seconds: i32,
}

pub struct Check {
    kind: Kind,
    /// All but its port.
    probe: Probe,
    /// What an HTTP check sends, if that is more than a kubelet can.
    method: Option<String>,
    body: Option<String>,
    /// A script's words, for `drover-task` to fill in.
    command: Vec<String>,
    port: Option<Spanned<String>>,
    task: Option<String>,
    restart: CheckRestart,
    span: Span,
}

fn seconds(block: &mut Reader, key: &'static str) -> Option<i32> {
    block.duration(key).map(|duration| whole_seconds(duration.value).cast_signed())
}

fn check_restart(parent: &mut Reader, inherited: CheckRestart) -> CheckRestart {
    let Some(mut block) = parent.block("check_restart") else { return inherited };
    block.leave_out(&["ignore_warnings"], "a probe passes or fails, and never warns", "remove it");
    CheckRestart {
        limit: block.number("limit", 0..=i32::MAX).map_or(inherited.limit, |limit| limit.value),
        grace_seconds: seconds(&mut block, "grace").unwrap_or(inherited.grace_seconds),
    }
}

fn on_update(block: &mut Reader) {
    if let Some(rule) = block.text("on_update").filter(|rule| rule.value != "require_healthy") {
        let advice = "remove any check that must not hold up a deployment";
        block.report.warn(
            &rule.span,
            "`on_update` is left out: every check counts towards a pod's health",
            advice,
        );
    }
}

pub fn read(service: &mut Reader, scope: &Scope) -> Vec<Check> {
    let restart = check_restart(service, CheckRestart::default());
    on_update(service);
    service.blocks("check").into_iter().filter_map(|block| read_check(block, scope, restart)).collect()
}

fn read_check(mut block: Reader, scope: &Scope, restart: CheckRestart) -> Option<Check> {
    let kinds = [("http", Kind::Http), ("tcp", Kind::Tcp), ("grpc", Kind::Grpc), ("script", Kind::Script)];
    let Some(kind) = block.choice("type", &kinds) else {
        block.report.refuse(block.span, "this check has no usable `type`", "write http, tcp, grpc or script");
        block.skip_rest();
        return None;
    };
    let mut count = |key| block.number(key, 0..=i32::MAX).map_or(1, |count| count.value.max(1));
    let mut probe = Probe {
        success_threshold: Some(count("success_before_passing")).filter(|&count| count > 1),
        failure_threshold: Some(count("failures_before_critical")).filter(|&count| count != FAILURES),
        period_seconds: seconds(&mut block, "interval")
            .filter(|&period| period > 0 && period != PERIOD_SECONDS),
        timeout_seconds: seconds(&mut block, "timeout").filter(|&timeout| timeout > TIMEOUT_SECONDS),
        ..Probe::default()
    };
    let (mut method, mut body, mut command) = (None, None, Vec::new());
    match kind.value {
        Kind::Http => {
            probe.http_get = http(&mut block, scope);
            method = block
                .text("method")
                .map(|method| method.to_uppercase())
                .filter(|method| !["GET", "HEAD"].contains(&&**method));
            body = block.text("body").map(|body| body.value);
        }
        Kind::Grpc => probe.grpc = grpc(&mut block),
        Kind::Script => {
            let words: Vec<_> = block.required("command").into_iter().chain(block.list("args")).collect();
            probe.exec = Some(script(&words, scope));
            command = words.iter().map(|word| scope.argument(word)).collect();
        }
        Kind::Tcp => {}
    }
    let others =
        ["path", "protocol", "method", "body", "header", "command", "args", "grpc_service", "grpc_use_tls"];
    block.leave_out(&others, "this type of check does not use it", "remove it");
    let keys = ["initial_status", "failures_before_warning", "tls_server_name", "expose", "advertise"];
    block.leave_out(&keys, "a probe has no such setting", "remove it");
    // A name and notes only label the check. A probe goes to the pod's address and verifies no certificate.
    let _ = ["name", "notes", "address_mode", "tls_skip_verify"].map(|key| block.skip(key));
    on_update(&mut block);
    Some(Check {
        kind: kind.value,
        method: method.filter(|_| probe.http_get.is_some()),
        body: body.filter(|_| probe.http_get.is_some()),
        command,
        probe,
        port: block.text("port").and_then(|port| scope.fixed(&port)),
        task: block.text("task").map(|task| task.value),
        restart: check_restart(&mut block, restart),
        span: block.span.clone(),
    })
}

fn refuse_check(report: &Report, span: &Span, why: &str) {
    let advice = "offer an HTTP check or a plain gRPC check, or use a script check";
    report.refuse_waivable(
        "check",
        span,
        &format!("this check cannot be made: {why}"),
        advice,
        "it only connects to the port",
    );
}

fn http(block: &mut Reader, scope: &Scope) -> Option<HTTPGetAction> {
    let is_tls =
        block.choice("protocol", &[("http", false), ("https", true)]).is_some_and(|protocol| protocol.value);
    let path = block.text("path").map_or(Some("/".to_owned()), |path| scope.known(&path));
    let header = |name: String, value: Spanned<String>| {
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        Some(HTTPHeader { value: scope.known(&value).filter(|_| is_name)?, name })
    };
    let headers: Option<Vec<_>> =
        block.map_of_lists("header").into_iter().map(|(name, value)| header(name, value)).collect();
    let Some((path, headers)) = path.zip(headers) else {
        refuse_check(
            block.report,
            block.span,
            "a probe's path and headers are plain, and the same for all pods",
        );
        return None;
    };
    Some(HTTPGetAction {
        path: Some(path),
        scheme: is_tls.then(|| "HTTPS".to_owned()),
        http_headers: Some(headers).filter(|headers| !headers.is_empty()),
        ..HTTPGetAction::default()
    })
}

fn grpc(block: &mut Reader) -> Option<GRPCAction> {
    let service = block.text("grpc_service").map(|service| service.value);
    if let Some(span) = block.on("grpc_use_tls") {
        refuse_check(block.report, &span, "a gRPC probe has no TLS");
        return None;
    }
    Some(GRPCAction { port: 0, service })
}

fn script(words: &[Spanned<String>], scope: &Scope) -> ExecAction {
    let plain = |word| {
        let text = |piece| match piece {
            Piece::Text(text) | Piece::Unknown(text) => Some(text),
            _ => None,
        };
        scope
            .pieces(word, true)
            .into_iter()
            .map(text)
            .collect::<Option<String>>()
            .map(|plain| verbatim(&plain))
    };
    // In a probe the kubelet expands only some variables, but a shell sees them all.
    let line = || words.iter().map(|word| scope.word(word)).collect::<Vec<_>>().join(" ");
    ExecAction {
        command: words.iter().map(plain).collect::<Option<_>>().or_else(|| Some(driver::shell(&line()))),
    }
}

/// Gives the probe its port: by name, which the controller resolves, but gRPC takes only a number.
/// Without a `host`, it goes to the pod.
fn set_port(report: &Report, check: &mut Check, port: &Port, is_services: bool, host: Option<&str>) {
    let host = host.map(str::to_owned);
    let (probe, named) = (&mut check.probe, IntOrString::String(port.name.clone()));
    match (&mut probe.http_get, &mut probe.grpc, port.to.or(port.static_)) {
        (Some(http), ..) => (http.port, http.host) = (named, host),
        (_, Some(grpc), Some(number)) if host.is_none() => grpc.port = number.into(),
        // The controller fills in that of the service.
        (_, Some(_), None) if host.is_none() && is_services => {}
        _ => {
            if probe.grpc.take().is_some() {
                refuse_check(
                    report,
                    &check.span,
                    "a gRPC probe goes to the pod, at its service's port or one with `to` or `static`",
                );
            }
            probe.tcp_socket = Some(TCPSocketAction { port: named, host });
        }
    }
}

impl Check {
    /// Whether a kubelet can make it as a probe of the task's own container.
    fn is_plain(&self) -> bool {
        self.method.is_none()
            && self.body.is_none()
            && self.probe.grpc.as_ref().is_none_or(|grpc| grpc.port != 0)
    }

    fn into_own(self, owner: &Task) -> drover_api::Check {
        let is_script = self.kind == Kind::Script;
        let exec = is_script.then_some(ExecAction { command: Some(self.command) });
        let container = is_script.then(|| owner.container.name.clone());
        build!(drover_api::Check {
            probe: Probe { exec, ..self.probe },
            container,
            method: self.method,
            body: self.body
        })
    }
}

pub fn attach(report: &Report, services: &mut [DeclaredService], tasks: &mut [Task], network: &mut Network) {
    let mut aimed = Vec::new();
    for service in services.iter_mut() {
        let checks = std::mem::take(&mut service.checks).into_iter();
        aimed.push(Vec::from_iter(checks.filter_map(|check| aim(report, check, service, tasks, network))));
    }
    let first = aimed.iter().flatten().next().map(|(owner, check)| (*owner, check.probe.clone()));
    let is_first = |(owner, check): &(usize, Check)| {
        check.is_plain() && first.as_ref().is_some_and(|(task, probe)| task == owner && *probe == check.probe)
    };
    let are_alike = aimed.iter().all(|checks| !checks.is_empty() && checks.iter().all(is_first));
    for (service, checks) in services.iter_mut().zip(aimed) {
        for (owner, check) in checks {
            let Some(task) = tasks.get_mut(owner) else { continue };
            add_liveness(report, task, &check);
            if are_alike {
                task.container.readiness_probe = Some(check.probe);
            } else {
                service.service.checks.push(check.into_own(task));
            }
        }
    }
}

/// Gives the check its port. Returns it with the position of the task that it is about.
fn aim(
    report: &Report,
    mut check: Check,
    service: &DeclaredService,
    tasks: &[Task],
    network: &mut Network,
) -> Option<(usize, Check)> {
    check.task = check.task.or_else(|| service.task.clone());
    let mut listener = None;
    if check.kind != Kind::Script {
        let Some(given) = check.port.as_ref().or(service.port.as_ref()) else {
            report.refuse(&check.span, "this check has no port", "give it or its service a `port`");
            return None;
        };
        let is_services = service.port.as_ref().is_some_and(|own| own.value == given.value);
        let port = services::port(report, network, given, check.task.as_deref())?;
        // Where a port is mapped, the service's address only leads back to the pod.
        let is_mapped = is_published(&port) && port.to.is_some();
        set_port(report, &mut check, &port, is_services, service.fixed_address().filter(|_| !is_mapped));
        listener = tasks.iter().position(|task| task.ports.contains(&port.name));
    }
    let named = tasks.iter().position(|task| Some(&task.label.value) == check.task.as_ref());
    if let (None, Some(name)) = (named, &check.task) {
        report.refuse_waivable(
            "check",
            &check.span,
            &format!("there is no task {name:?}"),
            "name another",
            "it is left out",
        );
        return None;
    }
    let owner = named.or(listener).or(tasks.iter().position(|task| task.lifecycle.role == Role::Main))?;
    if matches!(tasks.get(owner)?.lifecycle.role, Role::Init | Role::Poststop) {
        let message = "this check's task does not run while the pod is ready";
        report.refuse_waivable("check", &check.span, message, "remove the check", "it is left out");
        return None;
    }
    Some((owner, check))
}

fn add_liveness(report: &Report, task: &mut Task, check: &Check) {
    if check.restart.limit == 0 {
        return;
    }
    let probe = Probe {
        failure_threshold: Some(check.restart.limit).filter(|&limit| limit != FAILURES),
        initial_delay_seconds: Some(check.restart.grace_seconds).filter(|&grace| grace > 0),
        success_threshold: None,
        ..check.probe.clone()
    };
    if !check.is_plain() || *task.container.liveness_probe.get_or_insert_with(|| probe.clone()) != probe {
        let message = "only one check can restart a task, and only one that a kubelet can make";
        let advice = "keep `check_restart` on the plain check that matters most";
        report.refuse_waivable("check_restart", &check.span, message, advice, "this one restarts nothing");
    }
}
