//! Privileges, namespaces and confinement.

use k8s_openapi::api::core::v1::{
    AppArmorProfile, Capabilities, PodSecurityContext, PodSpec, SeccompProfile, SecurityContext, Sysctl,
};

use super::Target;
use crate::translate::{
    names,
    reader::{Reader, Spanned},
    resources,
};

/// What a kubelet allows without being told to.
const SAFE_SYSCTLS: [&str; 9] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_rmem",
];

/// The one capability that container runtimes give by default, and Nomad does not.
const NET_RAW: &str = "NET_RAW";

/// A pod that gives its tasks no more than Nomad does.
pub fn default_pod() -> PodSpec {
    let seccomp_profile =
        Some(SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None });
    PodSpec {
        automount_service_account_token: Some(false),
        // Kubernetes would add variables such as REDIS_PORT for each Service, which many images take for settings.
        enable_service_links: Some(false),
        security_context: Some(PodSecurityContext { seccomp_profile, ..PodSecurityContext::default() }),
        ..PodSpec::default()
    }
}

impl Target<'_> {
    pub(super) fn context(&mut self) -> &mut SecurityContext {
        self.container.security_context.get_or_insert_default()
    }

    pub fn is_privileged(&self) -> bool {
        self.container.security_context.as_ref().is_some_and(|context| context.privileged == Some(true))
    }
}

pub fn read(config: &mut Reader, target: &mut Target) {
    let report = config.report;
    if config.on("privileged").is_some() {
        target.context().privileged = Some(true);
    }
    if config.on("readonly_rootfs").is_some() {
        target.context().read_only_root_filesystem = Some(true);
    }
    capabilities(config, target);
    namespaces(config, target);
    // The pod's pause process then is PID 1, and reaps orphans.
    if config.on("init").is_some() {
        target.pod.spec.share_process_namespace = Some(true);
    }
    for group in config.list("group_add").iter().filter_map(|group| resources::id(report, group)) {
        let context = target.pod.spec.security_context.get_or_insert_default();
        context.supplemental_groups.get_or_insert_default().push(group);
    }
    if let Some(runtime) = config.text("runtime").filter(|runtime| !runtime.contains("runc")) {
        let class = names::label(&runtime, names::LABEL);
        report.warn(
            &runtime.span,
            format!("the pods need the RuntimeClass {class}"),
            "create it, with this handler",
        );
        target.pod.spec.runtime_class_name = Some(class);
    }
    let mut options = config.list("security_opt");
    if let Some(profile) = config.text("apparmor_profile") {
        options.push(Spanned::new(format!("apparmor={}", profile.value), &profile.span));
    }
    for option in options {
        confine(&option, target);
    }
    // This asks for the runtime's profile, which the pod has already.
    config.flag("seccomp");
    for key in ["seccomp_profile", "selinux_opts"] {
        config.refuse_key(
            key,
            "Kubernetes names profiles and labels its own way",
            "set it in the securityContext",
        );
    }
    for (name, value) in config.map("sysctl") {
        sysctl(name, &value, target);
    }
    let keys = ["uts_mode", "cgroupns", "isolation", "init_path"];
    config.leave_out(&keys, "the container runtime decides", "remove it");
}

pub fn capabilities(config: &mut Reader, target: &mut Target) {
    let [add, mut drop] = ["cap_add", "cap_drop"].map(|key| {
        let name =
            |capability: &Spanned<String>| capability.to_uppercase().trim_start_matches("CAP_").to_owned();
        config.list(key).iter().map(name).collect::<Vec<_>>()
    });
    let is_settled = |names: &[String]| names.iter().any(|name| name == NET_RAW || name == "ALL");
    if !is_settled(&add) && !is_settled(&drop) && !target.is_privileged() {
        drop.push(NET_RAW.to_owned());
    }
    // In Nomad `cap_add` wins, and in a container runtime `drop` does.
    drop.retain(|name| !add.contains(name));
    let [add, drop] = [add, drop].map(|names| Some(names).filter(|names| !names.is_empty()));
    if add.is_some() || drop.is_some() {
        target.context().capabilities = Some(Capabilities { add, drop });
    }
}

pub fn namespaces(config: &mut Reader, target: &mut Target) {
    let (pod, joined) = (&mut target.pod.spec, &mut target.host_namespaces);
    for (key, field) in [("pid_mode", &mut pod.host_pid), ("ipc_mode", &mut pod.host_ipc)] {
        match config.text(key) {
            Some(mode) if mode.value == "host" => {
                *field = Some(true);
                joined.push(Spanned::new(key, &mode.span));
            }
            Some(mode) if !["private", "shareable", "none"].contains(&mode.as_str()) => {
                let advice = "make that container a task of this group";
                config.report.refuse_waivable(
                    key,
                    &mode.span,
                    "a pod cannot join another's namespace",
                    advice,
                    "it has its own",
                );
            }
            _ => {}
        }
    }
    // The node's user namespace is a pod's default.
    for key in ["userns_mode", "userns"] {
        if let Some(mode) = config.text(key).filter(|mode| mode.value != "host") {
            let advice =
                "let the task's user own its volumes on the node, or set hostUsers: false on the pod";
            config.report.refuse_waivable(
                "userns",
                &mode.span,
                &format!("a pod cannot map its users to the node's as {:?} does", mode.value),
                advice,
                "each has the same number on the node",
            );
        }
    }
}

fn confine(option: &Spanned<String>, target: &mut Target) {
    let (name, value) = option.split_once(['=', ':']).unwrap_or((option, "true"));
    match (name, value) {
        // The API server refuses this beside `privileged`, which grants everything anyway.
        ("no-new-privileges", "true") if !target.is_privileged() => {
            target.context().allow_privilege_escalation = Some(false);
        }
        ("no-new-privileges", "false") => {}
        ("seccomp", "unconfined") => {
            let profile = SeccompProfile { type_: "Unconfined".to_owned(), localhost_profile: None };
            target.context().seccomp_profile = Some(profile);
        }
        ("apparmor", profile) if !profile.is_empty() && profile.trim() == profile => {
            let (type_, profile) = match profile {
                "unconfined" => ("Unconfined", None),
                "docker-default" => ("RuntimeDefault", None),
                _ => ("Localhost", Some(profile.to_owned())),
            };
            let profile = AppArmorProfile { type_: type_.to_owned(), localhost_profile: profile };
            target.context().app_armor_profile = Some(profile);
        }
        ("label", "disable") => {
            target.context().se_linux_options.get_or_insert_default().type_ = Some("spc_t".to_owned())
        }
        _ => {
            let advice = "set what it stands for in the container's securityContext";
            target.scope.report.refuse_waivable(
                "security_opt",
                &option.span,
                "this option cannot be kept",
                advice,
                "it is left out",
            );
        }
    }
}

pub fn sysctl(name: String, value: &Spanned<String>, target: &mut Target) {
    let (report, pod) = (target.scope.report, &mut target.pod.spec);
    let is_of_the_node = match name.split('.').next() {
        Some("net") => pod.host_network == Some(true),
        _ => pod.host_ipc == Some(true),
    };
    if is_of_the_node || !names::is_domain(&name.replace('_', "x")) {
        let message = format!("a pod cannot set {name}: it is no sysctl of a namespace of the pod's own");
        report.refuse_waivable("sysctl", &value.span, &message, "set it on the nodes", "it is left out");
        return;
    }
    if !SAFE_SYSCTLS.iter().any(|safe| name.starts_with(safe)) {
        let message = format!("a kubelet refuses the pod unless it allows {name}");
        report.warn(&value.span, message, "add it to the kubelets' allowedUnsafeSysctls");
    }
    let Some(value) = target.scope.fixed(value) else { return };
    let sysctls = pod.security_context.get_or_insert_default().sysctls.get_or_insert_default();
    sysctls.retain(|sysctl| sysctl.name != name);
    sysctls.push(Sysctl { name, value: value.value });
}
