//! A task's `artifact` blocks, as the script of an init container.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Container;

use super::{
    credentials::Credentials,
    directories::{Place, Root, join},
    driver, lifecycle,
    reader::{Reader, Spanned},
    report::Report,
    scope::{Scope, quoted},
};

/// Unlike that of the busybox image, this wget checks certificates.
const IMAGE: &str = "alpine:3.22";
const IMAGE_WITH_GIT: &str = "alpine/git";

/// By its ending, what unpacks a download in the current directory. The longer endings come first.
const ARCHIVES: [(&str, &str); 8] = [
    ("tar.gz", "tar -xzof"),
    ("tgz", "tar -xzof"),
    ("tar.bz2", "tar -xjof"),
    ("tbz2", "tar -xjof"),
    ("tar.xz", "tar -xJof"),
    ("txz", "tar -xJof"),
    ("tar", "tar -xof"),
    ("zip", "unzip -oq"),
];
const COMPRESSIONS: [(&str, &str); 3] = [("gz", "gunzip"), ("bz2", "bunzip2"), ("xz", "unxz")];
const DIGESTS: [(&str, usize); 4] = [("md5", 32), ("sha1", 40), ("sha256", 64), ("sha512", 128)];
/// Options that are for the downloader. Any other is a part of the address.
const OPTIONS: [&str; 6] = ["archive", "checksum", "filename", "ref", "depth", "sshkey"];

/// Query parameters with no value that are no credential themselves.
const HARMLESS_ALONE: [&str; 2] = ["download", "raw"];

/// How a script starts to read a credential, for which it needs none of the task's variables.
const CREDENTIAL_WORD: &str = "\"$DROVER_CREDENTIAL_";

pub struct Artifact {
    /// The file or the directory that it becomes.
    pub place: Place,
    pub reads_env: bool,
    needs_git: bool,
    script: Vec<String>,
}

/// A source, taken apart.
struct Source<'a> {
    scope: &'a Scope<'a>,
    host: String,
    address: Spanned<String>,
    /// The part of the repository or the archive that is wanted.
    inner: Option<String>,
    options: BTreeMap<String, String>,
    query: Vec<String>,
    is_git: bool,
}

impl<'a> Source<'a> {
    fn parse(
        credentials: &mut Credentials<'a>,
        text: &Spanned<String>,
        given: Vec<(String, Spanned<String>)>,
    ) -> Self {
        let scope = credentials.scope;
        let mut whole = Spanned::new(scope.known(text).unwrap_or_else(|| text.value.clone()), &text.span);
        let host = credentials.hide_login(&mut whole);
        let (address, query) = whole.split_once('?').unwrap_or((&whole, ""));
        let is_hosted =
            ["github.com/", "gitlab.com/", "bitbucket.org/"].iter().any(|host| address.starts_with(host));
        let is_git = is_hosted || address.starts_with("git::") || address.starts_with("git@");
        let address = ["git::", "http::", "https::"]
            .iter()
            .find_map(|prefix| address.strip_prefix(prefix))
            .unwrap_or(address);
        let start = address.find("://").map_or(0, |at| at + 3);
        let cut = address[start..].find("//").map(|at| (start + at, 2));
        // On these hosts, what follows the owner and the repository is a directory in it.
        let cut =
            cut.or_else(|| address.match_indices('/').nth(2).filter(|_| is_hosted).map(|(at, _)| (at, 1)));
        let (address, inner) =
            cut.map_or((address, None), |(at, gap)| (&address[..at], Some(&address[at + gap..])));
        let mut source = Self {
            scope,
            host,
            address: Spanned::new(
                format!("{}{address}", if is_hosted { "https://" } else { "" }),
                &text.span,
            ),
            inner: inner.map(str::to_owned),
            options: BTreeMap::new(),
            query: Vec::new(),
            is_git,
        };
        let mut pairs = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some((key, value)) => {
                    pairs.push((key.to_owned(), Spanned::new(value.to_owned(), &text.span)))
                }
                None if HARMLESS_ALONE.contains(&pair) => source.query.push(pair.to_owned()),
                None => source.query.push(credentials.hide(
                    &source.host,
                    "query",
                    &Spanned::new(pair.to_owned(), &text.span),
                )),
            }
        }
        for (key, value) in pairs.into_iter().chain(given) {
            if OPTIONS.contains(&key.as_str()) {
                source.options.insert(key, value.value);
            } else {
                source.query.push(format!("{key}={}", credentials.hide(&source.host, &key, &value)));
            }
        }
        source
    }

    fn word(&self, text: &str) -> String {
        self.scope.word(&Spanned::new(text.to_owned(), &self.address.span))
    }

    /// Copies what is wanted of /tmp/tree.
    fn deliver(&self, directory: &str) -> String {
        let path = join("/tmp/tree", self.inner.as_deref().unwrap_or_default());
        // A star stands for a directory whose name is not known, as in a release's archive.
        let word = |part: &str| if part.is_empty() { String::new() } else { self.word(part) };
        let wanted = path.split('*').map(word).collect::<Vec<_>>().join("*");
        format!("mkdir -p {directory}; cp -R {wanted}/. {directory}")
    }

    fn clone_to(&self, place: &Place) -> Vec<String> {
        let mut script = vec![format!("git clone -q -- {} /tmp/tree", self.word(&self.address))];
        // A full clone has any commit, whatever `depth` would have saved.
        if let Some(revision) = self.options.get("ref") {
            script.push(format!("git -C /tmp/tree checkout -q {}", self.word(revision)));
        }
        script.push("git -C /tmp/tree submodule -q update --init --recursive".to_owned());
        script.push(self.deliver(&quoted(&place.path())));
        script
    }

    /// `flags` are wget's. `place` becomes the file itself, if one is made and its name is known.
    fn download_to(
        &self,
        place: &mut Place,
        is_file: bool,
        flags: &str,
    ) -> Result<Vec<String>, &'static str> {
        let query = if self.query.is_empty() { String::new() } else { format!("?{}", self.query.join("&")) };
        let mut script = vec![format!(
            "wget -q{flags} -O /tmp/download {}",
            self.word(&format!("{}{query}", self.address.value))
        )];
        if let Some(checksum) = self.options.get("checksum") {
            let (kind, digest) = checksum.split_once(':').unwrap_or(("", checksum));
            let known = DIGESTS
                .iter()
                .find(|(name, length)| *name == kind || kind.is_empty() && *length == digest.len());
            let (kind, _) = known.ok_or("only an md5, sha1, sha256 or sha512 digest can be checked")?;
            // BusyBox compares the digits as text.
            let digest = if digest.contains('$') { digest.to_owned() } else { digest.to_lowercase() };
            script.push(format!("echo {} | {kind}sum -c", self.word(&format!("{digest}  /tmp/download"))));
        }
        let name = self.address.rsplit('/').next().unwrap_or_default();
        let archive_name =
            self.options.get("archive").map_or_else(|| name.to_owned(), |ending| format!(".{ending}"));
        let has = |ending: &str| archive_name.ends_with(&format!(".{ending}"));
        if let Some((_, unpack)) = ARCHIVES.iter().find(|(ending, _)| has(ending)) {
            script.push(format!("mkdir /tmp/tree; (cd /tmp/tree; {unpack} /tmp/download)"));
            script.push(match place.path().rsplit_once('/').filter(|_| is_file) {
                Some((directory, _)) => {
                    format!("mkdir -p {}; cp /tmp/tree/* {}", quoted(directory), quoted(&place.path()))
                }
                None => self.deliver(&quoted(&place.path())),
            });
            return Ok(script);
        }
        if has("zst") || has("tzst") || self.inner.is_some() {
            return Err("this kind of archive cannot be unpacked");
        }
        let compression = COMPRESSIONS.iter().find(|(ending, _)| has(ending));
        let name =
            compression.and_then(|(ending, _)| name.strip_suffix(&format!(".{ending}"))).unwrap_or(name);
        let name = self.options.get("filename").map_or(name, String::as_str);
        let path = if is_file { place.path() } else { join(&place.path(), name) };
        let (directory, _) = path.rsplit_once('/').unwrap_or_default();
        let reader = compression.map_or("cat", |(_, program)| program);
        script.push(format!(
            "mkdir -p {}; {reader} </tmp/download >{}",
            self.word(directory),
            self.word(&path)
        ));
        if !is_file {
            place.rest = join(&place.rest, name).trim_start_matches('/').to_owned();
        }
        Ok(script)
    }
}

pub fn read(task: &mut Reader, credentials: &mut Credentials, is_container: bool) -> Vec<Artifact> {
    task.blocks("artifact")
        .into_iter()
        .filter_map(|block| read_artifact(block, credentials, is_container))
        .collect()
}

fn read_artifact(mut block: Reader, credentials: &mut Credentials, is_container: bool) -> Option<Artifact> {
    let scope = credentials.scope;
    let is_file = block
        .choice("mode", &[("any", false), ("dir", false), ("file", true)])
        .is_some_and(|mode| mode.value);
    let mut flags = block.on("insecure").map_or_else(String::new, |_| " --no-check-certificate".to_owned());
    let headers = block.map("headers");
    let is_owned = block.on("chown").is_some();
    let (options, destination) = (block.map("options"), block.text("destination"));
    let text = block.required("source")?;
    let source = Source::parse(credentials, &text, options);
    for (name, value) in headers {
        let header = format!("{name}: {}", credentials.hide(&source.host, &name, &value));
        flags.push_str(&format!(" --header {}", scope.word(&Spanned::new(header, &value.span))));
    }
    let is_file = is_file && destination.is_some();
    let mut place =
        destination.map_or(Some(Root::Local.place()), |path| Some(Place::read(scope, &path)?.value))?;

    let is_web = source.address.starts_with("http://") || source.address.starts_with("https://");
    let has_key =
        source.options.contains_key("sshkey") || source.query.iter().any(|pair| pair.starts_with("aws_"));
    let script = if has_key || source.address.starts_with("git@") || source.address.starts_with("ssh://") {
        Err("it needs credentials that the downloader does not have")
    } else if !is_container && place.root == Root::Task {
        Err("it would land outside local/, secrets/ and alloc/")
    } else if source.is_git {
        Ok(source.clone_to(&place))
    } else if is_web {
        source.download_to(&mut place, is_file, &flags)
    } else {
        Err("only HTTP and Git sources are downloaded")
    };
    let mut script = match script {
        Ok(script) => script,
        Err(why) => {
            let message = format!("this artifact cannot be kept: {why}");
            let advice = "give an https address and a destination in local/, or put the files in the image";
            block.report.refuse_waivable("artifact", &text.span, &message, advice, "it is left out");
            return None;
        }
    };
    // Nomad makes a command executable, and any of these files may be one. They belong to root, unlike the task.
    if !is_container {
        script.push(format!("chmod -R a+rx {}", source.word(&place.path())));
    }
    // Only the image knows the task's user.
    if is_owned {
        script.push(format!("chmod -R a+rwX {}", source.word(&place.path())));
    }
    let image = block.report.options.artifact_image.as_deref();
    if image.is_none() {
        let message = format!(
            "an init container downloads this, in {}",
            if source.is_git { IMAGE_WITH_GIT } else { IMAGE }
        );
        block.report.warn(&text.span, message, "name an image of your own with --artifact-image");
    }
    Some(Artifact {
        place,
        reads_env: script.iter().any(|line| line.replace(CREDENTIAL_WORD, "").contains("\"$")),
        needs_git: source.is_git,
        script,
    })
}

pub fn fetcher(report: &Report, task: &str, artifacts: &[Artifact]) -> Option<Container> {
    if artifacts.is_empty() {
        return None;
    }
    let default = if artifacts.iter().any(|artifact| artifact.needs_git) { IMAGE_WITH_GIT } else { IMAGE };
    let scripts: Vec<_> = artifacts.iter().map(|artifact| artifact.script.join("\n")).collect();
    Some(Container {
        name: lifecycle::fetcher_name(task),
        image: Some(report.options.artifact_image.as_deref().unwrap_or(default).to_owned()),
        command: Some(driver::shell(&format!("set -e\n{}\n", scripts.join("\nrm -rf /tmp/tree\n")))),
        security_context: Some(driver::default_context()),
        ..Container::default()
    })
}
