//! Binds, named volumes, memory file systems and devices.

use std::path::Path;

use k8s_openapi::{
    api::core::v1::{EmptyDirVolumeSource, Volume, VolumeMount},
    apimachinery::pkg::api::resource::Quantity,
};

use super::Target;
use crate::translate::{
    directories::{Bind, Place, Root, join, parts},
    reader::{Reader, Spanned},
    scope::Piece,
    volumes,
};

/// Tasks bind these to read them, often without saying so. Writable, they would keep an instance on its node.
const NODE_FACTS: [&str; 4] = ["/etc/localtime", "/etc/timezone", "/etc/machine-id", "/usr/share/zoneinfo"];

#[derive(Default)]
struct Access {
    read_only: bool,
    propagation: Option<String>,
}

impl Target<'_> {
    /// An absolute path at which the container has nothing yet.
    fn free_path(&self, path: &Spanned<String>) -> Option<Spanned<String>> {
        let path = self.scope.fixed(path)?;
        let clean = format!("/{}", parts(&path).unwrap_or_default().join("/"));
        let mounts = self.container.volume_mounts.iter().flatten().map(|mount| &mount.mount_path);
        let mut taken = mounts.chain(self.layout.binds.iter().map(|bind| &bind.target.value));
        if clean == "/" || taken.any(|other| *other == clean) {
            self.scope.report.refuse(
                &path.span,
                format!("something else is at {clean}"),
                "mount it at another path",
            );
            return None;
        }
        Some(Spanned::new(clean, &path.span))
    }

    pub fn mount(&mut self, path: &Spanned<String>, mount: VolumeMount) {
        if let Some(path) = self.free_path(path) {
            self.container
                .volume_mounts
                .get_or_insert_default()
                .push(VolumeMount { mount_path: path.value, ..mount });
        }
    }

    /// A process that starts in a directory of its own reaches a volume by a relative path there too.
    pub fn mount_in_own_directory(&mut self, path: &Spanned<String>, mount: VolumeMount) {
        let own = Root::Task.place();
        if self.driver.is_container() {
            return;
        }
        let Some(known) = self.scope.known(path) else { return };
        let inner = join(&self.layout.own_path(&own), &parts(&known).unwrap_or_default().join("/"));
        self.layout.binds.retain(|bind| bind.target.value != inner);
        self.mount(&Spanned::new(inner, &path.span), mount);
    }

    /// Kubernetes' name for a mode of propagation, unless that is the default.
    pub fn propagation(&self, mode: &Spanned<String>) -> Option<String> {
        let report = self.scope.report;
        let name = match mode.as_str() {
            "private" | "rprivate" => return None,
            "slave" | "rslave" | "host-to-task" => "HostToContainer",
            "shared" | "rshared" | "bidirectional" if self.is_privileged() => "Bidirectional",
            "shared" | "rshared" | "bidirectional" => {
                let message = "mounts reach only from the node to this task, as it is not privileged";
                report.warn(&mode.span, message, "set `privileged` if it mounts things for the node");
                "HostToContainer"
            }
            other => {
                // Its value may be a password.
                let name = other.split('=').next().unwrap_or_default();
                report.warn(&mode.span, format!("the mount option {name:?} is left out"), "remove it");
                return None;
            }
        };
        Some(name.to_owned())
    }

    fn access(&self, options: impl IntoIterator<Item = Spanned<String>>) -> Access {
        let mut access = Access::default();
        for option in options {
            match option.as_str() {
                "ro" | "rro" | "readonly" => access.read_only = true,
                "" | "rw" | "bind" | "rbind" => {}
                _ => access.propagation = self.propagation(&option).or(access.propagation),
            }
        }
        access
    }

    fn attach(
        &mut self,
        stem: &str,
        volume: Volume,
        path: &Spanned<String>,
        access: Access,
        below: Option<String>,
    ) {
        let mount = VolumeMount {
            name: volumes::add(&mut self.pod.spec, stem, volume),
            read_only: access.read_only.then_some(true),
            mount_propagation: access.propagation,
            sub_path_expr: below,
            ..VolumeMount::default()
        };
        self.mount(path, mount);
    }

    /// A path of the node, or of the task's directory.
    fn bind(&mut self, source: &Spanned<String>, path: &Spanned<String>, mut access: Access) {
        let is_own =
            Root::MOUNTED.iter().any(|root| source.starts_with(&format!("${{{}}}", root.variable())));
        let is_absolute = matches!(self.scope.pieces(source, true).first(), Some(Piece::Text(text)) if text.starts_with('/'));
        if is_own || !is_absolute {
            let (Some(place), Some(target)) = (Place::read(self.scope, source), self.free_path(path)) else {
                return;
            };
            if place.value == Root::Task.place() {
                let inner = |root: Root| Bind {
                    place: root.place(),
                    target: Spanned::new(format!("{}/{}", target.value, root.name()), &target.span),
                    read_only: access.read_only,
                };
                self.layout.binds.extend([Root::Local, Root::Secrets].map(inner));
            }
            self.layout.binds.push(Bind { place: place.value, target, read_only: access.read_only });
            return;
        }
        // The kubelet expands variables below a volume, but not in its path.
        let (mut directory, mut below) =
            (self.scope.known(source).map(|known| Spanned::new(known, &source.span)), None);
        if directory.is_none() {
            let cut =
                source.find("${").and_then(|at| source[..at].rfind('/')).filter(|_| !source.contains(".."));
            let (fixed, rest) = source.split_at(cut.map_or(source.len(), |at| at + 1));
            directory = self.scope.fixed(&Spanned::new(fixed.to_owned(), &source.span));
            below = Some(self.scope.argument(&Spanned::new(rest.to_owned(), &source.span)));
        }
        let Some(directory) = directory else { return };
        if directory.ends_with("/docker.sock") {
            let message = "a Kubernetes node may have no Docker, and its pods are not Docker's containers";
            self.scope.report.warn(
                &source.span,
                message,
                "remove this bind, or let the task use the Kubernetes API",
            );
        }
        access.read_only |= NODE_FACTS.iter().any(|fact| Path::new(&directory.value).starts_with(fact));
        let stem = directory.rsplit('/').find(|part| !part.is_empty()).unwrap_or("root");
        self.attach(stem, volumes::on_host(self.scope, &directory), path, access, below);
    }

    fn named(&mut self, name: &Spanned<String>, path: &Spanned<String>, access: Access) {
        let Some(name) = self.scope.fixed(name) else { return };
        if self.group.has_several_instances && !access.read_only {
            volumes::refuse_sharing(self.scope, &name, "bind a directory of the node instead");
        }
        let claim =
            volumes::claim(self.scope, &name, "this named volume", "create it, and copy the data there");
        self.attach(&name, claim, path, access, None);
    }

    /// An empty directory, in memory if `medium` says so.
    fn scratch(&mut self, path: &Spanned<String>, medium: Option<&str>, bytes: Option<u64>, access: Access) {
        let size_limit =
            bytes.filter(|&bytes| bytes > 0).map(|bytes| Quantity(format!("{}Mi", bytes.div_ceil(1 << 20))));
        let empty_dir = Some(EmptyDirVolumeSource { medium: medium.map(str::to_owned), size_limit });
        // A stem of its own, so that two such directories are not taken for one.
        let count = self.pod.spec.volumes.as_ref().map_or(0, Vec::len);
        self.attach(
            &format!("scratch-{}", count + 1),
            Volume { empty_dir, ..Volume::default() },
            path,
            access,
            None,
        );
    }
}

/// A number of bytes, with or without Docker's `k`, `m` or `g`.
fn bytes(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let digits = text.trim_end_matches('b');
    let unit = [('k', 10), ('m', 20), ('g', 30)]
        .iter()
        .find_map(|&(suffix, bits)| Some((digits.strip_suffix(suffix)?, bits)));
    let (digits, bits) = unit.unwrap_or((digits, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << bits)
}

/// The fields of `source:target:options`.
fn fields(text: &Spanned<String>) -> Vec<Spanned<String>> {
    text.splitn(3, ':').map(|field| Spanned::new(field.to_owned(), &text.span)).collect()
}

fn options(text: Option<&Spanned<String>>) -> impl Iterator<Item = Spanned<String>> {
    text.into_iter()
        .flat_map(|text| text.split(',').map(|option| Spanned::new(option.to_owned(), &text.span)))
}

pub fn read(config: &mut Reader, target: &mut Target) {
    let has_driver = config.text("volume_driver").is_some();
    for text in config.list("volumes") {
        let fields = fields(&text);
        let access = target.access(options(fields.get(2)));
        match &fields[..] {
            [name, path, ..] if has_driver && !name.starts_with(['/', '$']) => {
                target.named(name, path, access)
            }
            [source, path, ..] => target.bind(source, path, access),
            _ => config.report.refuse(&text.span, "this volume has no target", "write SOURCE:TARGET"),
        }
    }
    for block in config.blocks("mount").into_iter().chain(config.blocks("mounts")) {
        mount(block, target);
    }
    for text in config.list("tmpfs") {
        let fields = fields(&text);
        let (sizes, others): (Vec<_>, Vec<_>) =
            options(fields.get(1)).partition(|option| option.starts_with("size="));
        let (size, access) =
            (sizes.first().and_then(|option| bytes(&option["size=".len()..])), target.access(others));
        target.scratch(fields.first().unwrap_or(&text), Some("Memory"), size, access);
    }
    if let Some(size) = config.parsed("shm_size", "a number of bytes", bytes).filter(|size| size.value > 0) {
        target.scratch(
            &Spanned::new("/dev/shm".to_owned(), &size.span),
            Some("Memory"),
            Some(size.value),
            Access::default(),
        );
    }
    devices(config, target);
}

fn mount(mut block: Reader, target: &mut Target) {
    let type_ = block.choice("type", &[("volume", "volume"), ("bind", "bind"), ("tmpfs", "tmpfs")]);
    let mut options = block.list("options");
    if let Some(span) = block.on("readonly") {
        options.push(Spanned::new("ro".to_owned(), &span));
    }
    options.extend(block.block("bind_options").and_then(|mut bind| bind.text("propagation")));
    let size = block.block("tmpfs_options").and_then(|mut tmpfs| {
        tmpfs.leave_out(&["mode"], "anyone may write to the directory", "remove it");
        tmpfs.parsed("size", "a number of bytes", bytes)
    });
    if let Some(mut options) = block.block("volume_options") {
        options.refuse_key(
            "driver_config",
            "the data is on the storage that it names, such as an NFS share, and a new claim would be empty",
            "make a PersistentVolume for that storage, and a claim of this volume's name for it",
        );
        options.leave_out(&["no_copy", "labels"], "a claim is mounted as it is", "remove it");
    }
    let (source, access) = (block.text("source"), target.access(options));
    let Some(path) = block.required("target") else { return };
    match (type_.map(|type_| type_.value), source) {
        (Some("tmpfs"), _) => target.scratch(&path, Some("Memory"), size.map(|size| size.value), access),
        (Some("bind"), Some(source)) => target.bind(&source, &path, access),
        (Some("bind"), None) => block.report.refuse(block.span, "this bind has no `source`", "add it"),
        (_, Some(name)) => target.named(&name, &path, access),
        (_, None) => target.scratch(&path, None, None, access),
    }
}

fn devices(config: &mut Reader, target: &mut Target) {
    let mut devices = Vec::new();
    if config.has_scalars("devices") {
        devices.extend(config.list("devices").iter().map(fields));
    } else {
        for mut device in config.blocks("devices") {
            device.leave_out(&["cgroup_permissions"], "access to a device is all or nothing", "remove it");
            devices.push(
                device.required("host_path").into_iter().chain(device.text("container_path")).collect(),
            );
        }
    }
    for fields in devices {
        let Some(source) = fields.first() else { continue };
        if target.is_privileged() {
            target.bind(
                source,
                fields.get(1).filter(|path| path.starts_with('/')).unwrap_or(source),
                Access::default(),
            );
        } else {
            let message = "only a privileged container can open a device that is given by its path";
            let advice = "set `privileged`, or request the device from a device plugin";
            config.report.refuse_waivable("devices", &source.span, message, advice, "it is left out");
        }
    }
}
