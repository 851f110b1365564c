//! Checks, as probes. Each is a readiness probe, and with `check_restart` a liveness probe too.
//!
//! A container has one of each. But a pod is ready only when all of its containers are, and they share a
//! network, so a further check can ride on any container that has none.

use drover_api::Port;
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

/// In the order in which they get a container: a script can run in only one, and a connection proves least.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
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
    match kind.value {
        Kind::Http => probe.http_get = http(&mut block, scope),
        Kind::Grpc => probe.grpc = grpc(&mut block),
        Kind::Script => probe.exec = Some(script(&mut block, scope)),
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
        probe,
        port: block.text("port").and_then(|port| scope.fixed(&port)),
        task: block.text("task").map(|task| task.value),
        restart: check_restart(&mut block, restart),
        span: block.span.clone(),
    })
}

fn warn_tcp_only(report: &Report, span: &Span, why: &str) {
    let advice = "offer a plain GET or gRPC check on a fixed port, or use a script check";
    report.warn(span, format!("this check only connects to the port, since {why}"), advice);
}

fn http(block: &mut Reader, scope: &Scope) -> Option<HTTPGetAction> {
    let is_tls =
        block.choice("protocol", &[("http", false), ("https", true)]).is_some_and(|protocol| protocol.value);
    let (method, body) = (block.text("method"), block.skip("body"));
    let path = block.text("path").map_or(Some("/".to_owned()), |path| scope.known(&path));
    let header = |name: String, value: Spanned<String>| {
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        Some(HTTPHeader { value: scope.known(&value).filter(|_| is_name)?, name })
    };
    let headers: Option<Vec<_>> =
        block.map_of_lists("header").into_iter().map(|(name, value)| header(name, value)).collect();
    if body.is_some()
        || method.is_some_and(|method| !["GET", "HEAD"].contains(&method.to_uppercase().as_str()))
    {
        warn_tcp_only(block.report, block.span, "a probe can only GET");
        return None;
    }
    let Some((path, headers)) = path.zip(headers) else {
        warn_tcp_only(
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
        warn_tcp_only(block.report, &span, "a gRPC probe has no TLS");
        return None;
    }
    Some(GRPCAction { port: 0, service })
}

fn script(block: &mut Reader, scope: &Scope) -> ExecAction {
    let words: Vec<_> = block.required("command").into_iter().chain(block.list("args")).collect();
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
fn set_port(report: &Report, check: &mut Check, port: &Port, host: Option<&str>) {
    let host = host.map(str::to_owned);
    let (probe, named) = (&mut check.probe, IntOrString::String(port.name.clone()));
    match (&mut probe.http_get, &mut probe.grpc, port.to.or(port.static_)) {
        (Some(http), ..) => (http.port, http.host) = (named, host),
        (_, Some(grpc), Some(number)) if host.is_none() => grpc.port = number.into(),
        _ => {
            if probe.grpc.take().is_some() {
                warn_tcp_only(
                    report,
                    &check.span,
                    "a gRPC probe goes to the pod, and needs a port with `to` or `static`",
                );
            }
            probe.tcp_socket = Some(TCPSocketAction { port: named, host });
        }
    }
}

pub fn attach(report: &Report, services: &mut [DeclaredService], tasks: &mut [Task], network: &mut Network) {
    let mut checks = Vec::new();
    for service in services {
        for mut check in std::mem::take(&mut service.checks) {
            check.task = check.task.or_else(|| service.task.clone());
            let mut listener = None;
            if check.kind != Kind::Script {
                let Some(given) = check.port.as_ref().or(service.port.as_ref()) else {
                    report.refuse(&check.span, "this check has no port", "give it or its service a `port`");
                    continue;
                };
                let Some(port) = services::port(report, network, given, check.task.as_deref()) else {
                    continue;
                };
                // Where a port is mapped, the service's address only leads back to the pod.
                let is_mapped = is_published(&port) && port.to.is_some();
                set_port(report, &mut check, &port, service.fixed_address().filter(|_| !is_mapped));
                listener = tasks.iter().position(|task| task.ports.contains(&port.name));
            }
            let named = tasks.iter().position(|task| Some(&task.label.value) == check.task.as_ref());
            let main = tasks.iter().position(|task| task.lifecycle.role == Role::Main);
            if let (None, Some(name)) = (named, &check.task) {
                let message = format!("this check is left out: there is no task {name:?}");
                report.warn(&check.span, message, "name another");
            } else if let Some(owner) = named.or(listener).or(main) {
                checks.push((owner, check));
            }
        }
    }
    checks.sort_by_key(|(_, check)| check.kind);
    // Each container gets its own checks first, so that none is crowded out by another task's.
    let mut left_over = Vec::new();
    for (owner, check) in checks {
        if let Some(task) = tasks.get_mut(owner) {
            left_over.extend(give_to_owner(report, task, check));
        }
    }
    for check in left_over {
        let same = |task: &Task| task.container.readiness_probe.as_ref() == Some(&check.probe);
        if tasks.iter().any(same) {
            continue;
        }
        let is_free =
            |task: &&mut Task| task.lifecycle.role != Role::Init && task.container.readiness_probe.is_none();
        match tasks.iter_mut().find(is_free).filter(|_| check.kind != Kind::Script) {
            Some(host) => host.container.readiness_probe = Some(check.probe),
            None => {
                let message = "this check is left out of readiness: a container has one such probe, which all services follow";
                report.warn(&check.span, message, "let one check cover all that matters");
            }
        }
    }
}

/// Returns the check if it still needs a container, since its own has another readiness probe.
fn give_to_owner(report: &Report, task: &mut Task, check: Check) -> Option<Check> {
    let container = &mut task.container;
    if task.lifecycle.role == Role::Init {
        report.warn(
            &check.span,
            "this check is left out: its task ends before the pod is ready",
            "remove it",
        );
        return None;
    }
    if check.restart.limit > 0 {
        let probe = Probe {
            failure_threshold: Some(check.restart.limit).filter(|&limit| limit != FAILURES),
            initial_delay_seconds: Some(check.restart.grace_seconds).filter(|&grace| grace > 0),
            success_threshold: None,
            ..check.probe.clone()
        };
        if *container.liveness_probe.get_or_insert_with(|| probe.clone()) != probe {
            let message = "this check restarts nothing: a container has one liveness probe";
            report.warn(&check.span, message, "keep `check_restart` on the check that matters most");
        }
    }
    let readiness = container.readiness_probe.get_or_insert_with(|| check.probe.clone());
    if *readiness == check.probe { None } else { Some(check) }
}
