//! Builds images from files, since a lab has no registry to pull from.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tar::{EntryType, Header};

use crate::{
    checkout,
    pki::sha256,
    tools::{locate, search_path},
};

/// The recipe of an image with one layer. Any name will do, as no node can reach a registry, but
/// avoid the tag `latest`, which a kubelet always tries to pull.
#[derive(Clone, Debug)]
#[must_use]
pub struct Image {
    name: String,
    entries: BTreeMap<PathBuf, Entry>,
    entrypoint: Vec<String>,
    user: String,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Entries,
    Programs(PathBuf),
    Archive(PathBuf),
}

#[derive(Clone, Debug)]
enum Entry {
    Copy(PathBuf),
    Text(String),
    Link(PathBuf),
    /// A directory that anyone may write to.
    Scratch,
}

impl Image {
    /// The name of the busybox image that every real node has.
    pub const BUSYBOX: &str = "example.test/busybox:1";

    /// An empty image.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            entries: BTreeMap::new(),
            entrypoint: Vec::new(),
            user: String::new(),
            source: Source::Entries,
        }
    }

    /// The machine's busybox with all its commands in `/bin`, and a `/tmp`.
    pub fn busybox(name: &str) -> Self {
        let busybox = locate("busybox", &search_path()).unwrap_or_else(|| "busybox".into());
        let mut image = Self::new(name).with("/tmp", Entry::Scratch);
        for applet in printed_by(Command::new(&busybox).arg("--list")).lines() {
            image = image.with(format!("/bin/{applet}"), Entry::Link("busybox".into()));
        }
        image.copy(&busybox, "/bin/busybox").libraries_of(&busybox)
    }

    /// What `make image` makes of a static binary and the `drover-task` beside it. Nothing can be added to it.
    pub fn drover(name: &str, binary: impl AsRef<Path>) -> Self {
        Self { source: Source::Programs(binary.as_ref().with_file_name("")), ..Self::new(name) }
    }

    /// An archive that has been built already, and holds its own name.
    pub fn archived(file: impl Into<PathBuf>) -> Self {
        Self { source: Source::Archive(file.into()), ..Self::new("archived") }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds a file of the machine's, which anyone may read and run.
    pub fn copy(self, source: impl AsRef<Path>, target: impl AsRef<Path>) -> Self {
        self.with(target, Entry::Copy(source.as_ref().to_owned()))
    }

    /// Adds a file with this text, which anyone may read and run.
    pub fn file(self, target: impl AsRef<Path>, text: &str) -> Self {
        self.with(target, Entry::Text(text.to_owned()))
    }

    /// Adds the shared libraries that a binary loads, if any.
    pub fn libraries_of(self, binary: impl AsRef<Path>) -> Self {
        shared_libraries(binary.as_ref()).iter().fold(self, |image, library| image.copy(library, library))
    }

    pub fn entrypoint(mut self, command: &[&str]) -> Self {
        self.entrypoint = command.iter().map(|&word| word.to_owned()).collect();
        self
    }

    /// The `UID` or `UID:GID` that it runs as.
    pub fn user(mut self, user: &str) -> Self {
        self.user = user.to_owned();
        self
    }

    fn with(mut self, target: impl AsRef<Path>, entry: Entry) -> Self {
        let target = target.as_ref();
        self.entries.insert(target.strip_prefix("/").unwrap_or(target).to_owned(), entry);
        self
    }

    pub(super) fn save(&self, file: &Path) -> Result<()> {
        match &self.source {
            Source::Entries => Ok(fs::write(file, self.archive()?)?),
            Source::Archive(archive) => Ok(fs::copy(archive, file).map(drop)?),
            Source::Programs(dir) => {
                let mut recipe = Command::new(checkout::root().join("deploy/image.sh"));
                let output = recipe.arg(dir).arg(&self.name).arg(file).output()?;
                ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
                Ok(())
            }
        }
    }

    /// The image as `docker save` writes it. In this form containerd completes a short name, such as
    /// `busybox:1.37`, just as it does a pod's.
    fn archive(&self) -> Result<Vec<u8>> {
        let layer = self.layer()?;
        let config = json!({
            "os": "linux",
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "config": {"Entrypoint": self.entrypoint, "User": self.user, "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [self.name], "Layers": ["layer.tar"]}]);
        let mut archive = tar::Builder::new(Vec::new());
        append(&mut archive, "layer.tar".as_ref(), &layer)?;
        append(&mut archive, "config.json".as_ref(), config.to_string().as_bytes())?;
        append(&mut archive, "manifest.json".as_ref(), manifest.to_string().as_bytes())?;
        Ok(archive.into_inner()?)
    }

    fn layer(&self) -> Result<Vec<u8>> {
        let mut layer = tar::Builder::new(Vec::new());
        let dirs: BTreeSet<_> = self.entries.keys().flat_map(|path| path.ancestors().skip(1)).collect();
        for dir in dirs.into_iter().filter(|dir| !dir.as_os_str().is_empty()) {
            layer.append_data(&mut header(EntryType::Directory, 0o755, 0), dir, io::empty())?;
        }
        for (path, entry) in &self.entries {
            match entry {
                Entry::Copy(source) => {
                    let data =
                        fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
                    append(&mut layer, path, &data)
                }
                Entry::Text(text) => append(&mut layer, path, text.as_bytes()),
                Entry::Link(target) => {
                    layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)
                }
                Entry::Scratch => {
                    layer.append_data(&mut header(EntryType::Directory, 0o1777, 0), path, io::empty())
                }
            }?;
        }
        Ok(layer.into_inner()?)
    }
}

pub(crate) fn shared_libraries(binary: &Path) -> Vec<PathBuf> {
    let listing = printed_by(Command::new("ldd").arg(binary));
    listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect()
}

fn append(archive: &mut tar::Builder<Vec<u8>>, path: &Path, data: &[u8]) -> io::Result<()> {
    archive.append_data(&mut header(EntryType::Regular, 0o755, data.len()), path, data)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// A program that is missing prints nothing here. The missing file is reported when the image is built.
fn printed_by(command: &mut Command) -> String {
    command.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}
