//! Finds the programs that a lab runs, and installs those that are missing.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

use crate::pki::sha256;

const CONDA_PACKAGES: &[&str] = &[
    "kubernetes-server=1.34.3",
    "kubernetes-node=1.34.3",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=4.2.0",
    "etcd=3.4.16",
    "runc=1.4.1",
    "cni-plugins=1.3.0",
];

/// Consumers of the catalog, and Vault, each in a package of its own name. Few tests need them, and they are large.
const CONSUMERS: &[(&str, &str)] = &[
    ("coredns", "1.8.4"),
    ("traefik", "3.7.1"),
    ("nomad", "1.11.3"),
    ("consul", "1.7.3"),
    ("vault", "2.0.1"),
];

/// They check what Drover ships, and are installed together. Argo CD's Lua is 5.1.
const CHECKERS: &[&str] = &[
    "actionlint=1.7.12",
    "biome=2.4.10",
    "cargo-deny=0.19.0",
    "lua=5.1.5",
    "prometheus=2.34.0",
    "shellcheck=0.11.0",
    "skopeo=1.22.0",
];

const CLUSTER_PROGRAMS: &[&str] =
    &["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"];
const NODE_PROGRAMS: &[&str] = &["kubelet", "kube-proxy", "runc"];

/// What real nodes need from the system, and the Debian package that has it.
const SYSTEM_PROGRAMS: &[(&str, &str)] = &[
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("busybox", "busybox-static"),
    ("ip", "iproute2"),
    ("iptables", "iptables"),
    ("nft", "nftables"),
    ("nsenter", "util-linux"),
    ("unshare", "util-linux"),
];

/// The programs that a lab runs.
#[derive(Clone, Debug)]
pub struct Tools {
    programs: BTreeMap<&'static str, PathBuf>,
}

impl Tools {
    /// Takes the tools from `PATH` if all of them are there, and otherwise all from conda-forge, so
    /// that a stray kubectl is never mixed with servers of another version. Blocks while it installs.
    pub fn provision() -> Result<Self> {
        Self::find(CLUSTER_PROGRAMS, &search_path()).map_or_else(|| Self::from_conda(CLUSTER_PROGRAMS), Ok)
    }

    /// As [`Self::provision`], with all that real nodes need too.
    pub(crate) fn provision_for_real_nodes() -> Result<Self> {
        install_system_packages()?;
        let names = [CLUSTER_PROGRAMS, NODE_PROGRAMS].concat();
        let on_path = Self::find(&names, &search_path()).filter(|tools| tools.cni_dir().is_some());
        on_path.map_or_else(|| Self::from_conda(&names), Ok)
    }

    /// Where `coredns`, `traefik`, `nomad`, `consul` or `vault` is, in its pinned version. Installs it on first use.
    pub async fn consumer(name: &'static str) -> Result<PathBuf> {
        let (_, version) = CONSUMERS
            .iter()
            .find(|(known, _)| *known == name)
            .with_context(|| format!("{name} is not a consumer"))?;
        tokio::task::spawn_blocking(move || {
            let prefix = conda_prefix(name, &[&format!("{name}={version}")])?;
            locate(name, &[prefix.join("bin")]).with_context(|| incomplete(&prefix))
        })
        .await?
    }

    /// A directory with `ansible-playbook`, and a `python` that has python-nomad. Installs them on first use.
    pub async fn python_clients() -> Result<PathBuf> {
        tokio::task::spawn_blocking(|| {
            let prefix = conda_prefix("python", &["python=3.12", "pip", "ansible=13.4.0"])?;
            let _lock = lock_cache()?;
            let pip = ["-m", "pip", "install", "--quiet", "python-nomad==2.1.0"];
            install(Command::new(prefix.join("bin/python")).args(pip))?;
            Ok(prefix.join("bin"))
        })
        .await?
    }

    /// Where one of the checkers, such as `cargo-deny`, is, in its pinned version. Blocks while it installs them.
    pub fn checker(name: &str) -> Result<PathBuf> {
        ensure!(
            CHECKERS.iter().any(|checker| checker.split('=').next() == Some(name)),
            "{name} is not a checker"
        );
        let prefix = conda_prefix("checkers", CHECKERS)?;
        locate(name, &[prefix.join("bin")]).with_context(|| incomplete(&prefix))
    }

    /// The directory that holds helm. It holds the other tools too, unless they came from `PATH`.
    pub fn bin_dir(&self) -> PathBuf {
        self.path("helm").parent().map(Path::to_owned).unwrap_or_default()
    }

    /// Where a program is, such as `"kubectl"`.
    pub fn path(&self, name: &str) -> PathBuf {
        let known = self.programs.get(name).cloned();
        known.or_else(|| locate(name, &search_path())).unwrap_or_else(|| name.into())
    }

    pub(crate) fn cni_dir(&self) -> Option<PathBuf> {
        let beside_kubelet = self.path("kubelet").parent()?.with_file_name("lib").join("cni");
        [beside_kubelet, "/opt/cni/bin".into(), "/usr/lib/cni".into()].into_iter().find(|dir| {
            ["bridge", "host-local", "loopback", "portmap"].iter().all(|plugin| dir.join(plugin).is_file())
        })
    }

    fn find(names: &[&'static str], dirs: &[PathBuf]) -> Option<Self> {
        let programs = names.iter().map(|&name| Some((name, locate(name, dirs)?))).collect::<Option<_>>()?;
        Some(Self { programs })
    }

    fn from_conda(names: &[&'static str]) -> Result<Self> {
        let prefix = conda_prefix("tools", CONDA_PACKAGES)
            .with_context(|| format!("these are not all on PATH: {}", names.join(", ")))?;
        Self::find(names, &[prefix.join("bin")]).with_context(|| incomplete(&prefix))
    }
}

/// A directory in the cache that holds these packages from conda-forge. Blocks while it installs them.
fn conda_prefix(label: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = cache_dir()?.join(format!("{label}-{}", &sha256(packages.join(" ").as_bytes())[..8]));
    // Written last, so that an interrupted installation is done again.
    let stamp = prefix.join(".complete");
    if stamp.exists() {
        return Ok(prefix);
    }
    let _lock = lock_cache()?;
    if !stamp.exists() {
        let dirs = search_path();
        let Some(conda) = ["micromamba", "mamba", "conda"].iter().find_map(|name| locate(name, &dirs)) else {
            bail!("install micromamba, mamba or conda");
        };
        eprintln!("Installing {} from conda-forge into {}", packages.join(" "), prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(
            Command::new(conda)
                .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
                .arg("--prefix")
                .arg(&prefix)
                .args(packages),
        )?;
        File::create(stamp)?;
    }
    Ok(prefix)
}

fn incomplete(prefix: &Path) -> String {
    format!("tools are missing from {}: delete it and try again", prefix.display())
}

/// `PATH`, and the directories of system programs, which it often lacks.
pub(crate) fn search_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .filter(|dir| dir.is_absolute())
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .collect()
}

pub(crate) fn locate(name: &str, dirs: &[PathBuf]) -> Option<PathBuf> {
    dirs.iter().map(|dir| dir.join(name)).find(|path| path.is_file())
}

pub(crate) fn cache_dir() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("set HOME or XDG_CACHE_HOME, so that the tools have a cache")?.join("drover-lab"))
}

/// Keeps other threads and processes from installing until the file is dropped.
fn lock_cache() -> Result<File> {
    let dir = cache_dir()?;
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let file = File::create(dir.join("lock"))?;
    file.lock()?;
    Ok(file)
}

/// The Debian packages that real nodes lack. Fails if there are some, and no way to install them.
pub(crate) fn missing_system_packages() -> Result<Vec<&'static str>> {
    let dirs = search_path();
    let missing = SYSTEM_PROGRAMS.iter().filter(|(program, _)| locate(program, &dirs).is_none());
    let mut packages: Vec<_> = missing.map(|&(_, package)| package).collect();
    packages.dedup();
    ensure!(
        packages.is_empty() || locate("apt-get", &dirs).is_some(),
        "real nodes need these packages: install {}",
        packages.join(", ")
    );
    Ok(packages)
}

fn install_system_packages() -> Result<()> {
    let _lock = lock_cache()?;
    install_from_debian(&missing_system_packages()?)
}

/// With the font that the page asks for first, so that its pictures are the same everywhere.
pub(crate) fn install_browser() -> Result<()> {
    let _lock = lock_cache()?;
    if locate("chromedriver", &search_path()).is_some() {
        return Ok(());
    }
    install_from_debian(&["chromium", "chromium-driver", "fonts-inter", "fonts-dejavu-core"])
}

fn install_from_debian(packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {} with apt-get", packages.join(", "));
    // One unreachable source fails the update, though the packages may be at hand.
    let _ = install(Command::new("apt-get").arg("update"));
    install(
        Command::new("apt-get")
            .args(["install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=120"])
            .args(packages)
            .env("DEBIAN_FRONTEND", "noninteractive"),
    )
}

fn install(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
