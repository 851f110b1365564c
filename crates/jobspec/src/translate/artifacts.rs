//! A task's `artifact` blocks. `drover-task` downloads them.

use std::collections::BTreeMap;

use drover_api::{Archive, Compression, build};

use super::{
    credentials::Credentials,
    directories::{Layout, Place, Root, join},
    reader::{Reader, Spanned},
    scope::Scope,
};

/// What a download is, by its ending. The longer endings come first.
const ENDINGS: [(&str, Option<Archive>, Option<Compression>); 11] = [
    ("tar.gz", Some(Archive::Tar), Some(Compression::Gzip)),
    ("tgz", Some(Archive::Tar), Some(Compression::Gzip)),
    ("tar.bz2", Some(Archive::Tar), Some(Compression::Bzip2)),
    ("tbz2", Some(Archive::Tar), Some(Compression::Bzip2)),
    ("tar.xz", Some(Archive::Tar), Some(Compression::Xz)),
    ("txz", Some(Archive::Tar), Some(Compression::Xz)),
    ("tar", Some(Archive::Tar), None),
    ("zip", Some(Archive::Zip), None),
    ("gz", None, Some(Compression::Gzip)),
    ("bz2", None, Some(Compression::Bzip2)),
    ("xz", None, Some(Compression::Xz)),
];
const DIGESTS: [(&str, usize); 4] = [("md5", 32), ("sha1", 40), ("sha256", 64), ("sha512", 128)];
/// Options that are for the downloader. Any other is a part of the address.
const OPTIONS: [&str; 6] = ["archive", "checksum", "filename", "ref", "depth", "sshkey"];

/// Query parameters with no value that are no credential themselves.
const HARMLESS_ALONE: [&str; 2] = ["download", "raw"];

pub struct Artifact {
    /// The file or the directory that it becomes.
    pub place: Spanned<Place>,
    /// All but its path.
    download: drover_api::Artifact,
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

    fn spelt(&self, text: &str) -> String {
        self.scope.value(&Spanned::new(text.to_owned(), &self.address.span))
    }

    fn checkout(&self) -> drover_api::Artifact {
        build!(drover_api::Artifact {
            url: self.spelt(&self.address),
            git: Some(self.spelt(self.options.get("ref").map_or("HEAD", String::as_str))),
            subdirectory: self.inner.as_deref().map(|inner| self.spelt(inner)),
        })
    }

    /// `place` becomes the file itself, if one is made.
    fn download_to(&self, place: &mut Place, is_file: bool) -> Result<drover_api::Artifact, &'static str> {
        let spelt = |text: &str| self.spelt(text);
        let query = if self.query.is_empty() { String::new() } else { format!("?{}", self.query.join("&")) };
        let checksum = self.options.get("checksum");
        if let Some((kind, digest)) =
            checksum.map(|checksum| checksum.split_once(':').unwrap_or(("", checksum)))
        {
            let known = DIGESTS
                .iter()
                .find(|(name, length)| *name == kind || kind.is_empty() && *length == digest.len());
            known.ok_or("only an md5, sha1, sha256 or sha512 digest can be checked")?;
        }
        let name = self.address.rsplit('/').next().unwrap_or_default();
        let archive_name =
            self.options.get("archive").map_or_else(|| name.to_owned(), |ending| format!(".{ending}"));
        let has = |ending: &str| archive_name.ends_with(&format!(".{ending}"));
        let (ending, archive, compression) =
            ENDINGS.into_iter().find(|(ending, ..)| has(ending)).unwrap_or_default();
        if archive.is_none() && (has("zst") || has("tzst") || self.inner.is_some()) {
            return Err("this kind of archive cannot be unpacked");
        }
        if archive.is_none() && !is_file {
            let name =
                name.strip_suffix(&format!(".{ending}")).filter(|_| compression.is_some()).unwrap_or(name);
            let name = self.options.get("filename").map_or(name, String::as_str);
            place.rest = join(&place.rest, name).trim_start_matches('/').to_owned();
        }
        Ok(build!(drover_api::Artifact {
            url: spelt(&format!("{}{query}", self.address.value)),
            checksum: checksum.map(|checksum| spelt(checksum)),
            subdirectory: self.inner.as_deref().map(spelt),
            single_file: is_file && archive.is_some(),
            archive,
            compression,
        }))
    }
}

pub fn read(task: &mut Reader, credentials: &mut Credentials) -> Vec<Artifact> {
    task.blocks("artifact").into_iter().filter_map(|block| read_artifact(block, credentials)).collect()
}

fn read_artifact(mut block: Reader, credentials: &mut Credentials) -> Option<Artifact> {
    let scope = credentials.scope;
    let is_file = block
        .choice("mode", &[("any", false), ("dir", false), ("file", true)])
        .is_some_and(|mode| mode.value);
    let insecure = block.on("insecure").is_some();
    let headers = block.map("headers");
    let is_owned = block.on("chown").is_some();
    let (options, destination) = (block.map("options"), block.text("destination"));
    let text = block.required("source")?;
    let source = Source::parse(credentials, &text, options);
    let mut hidden = |(name, value): (String, Spanned<String>)| {
        let text = Spanned::new(credentials.hide(&source.host, &name, &value), &value.span);
        (name, scope.value(&text))
    };
    let headers = headers.into_iter().map(&mut hidden).collect();
    let is_file = is_file && destination.is_some();
    let mut place =
        destination.map_or(Some(Root::Local.place()), |path| Some(Place::read(scope, &path)?.value))?;

    let is_web = source.address.starts_with("http://") || source.address.starts_with("https://");
    let has_key =
        source.options.contains_key("sshkey") || source.query.iter().any(|pair| pair.starts_with("aws_"));
    // Only the image knows the task's user.
    let add_mode = is_owned.then_some(0o666);
    let download = if has_key || source.address.starts_with("git@") || source.address.starts_with("ssh://") {
        Err("it needs credentials that the downloader does not have")
    } else if !is_web {
        Err("only HTTP and HTTPS addresses are downloaded, of files or of Git repositories")
    } else if source.is_git {
        Ok(source.checkout())
    } else {
        source.download_to(&mut place, is_file)
    };
    let download = download.inspect_err(|why| {
        let message = format!("this artifact cannot be kept: {why}");
        let advice = "give an https address, or put the files in the image";
        block.report.refuse_waivable("artifact", &text.span, &message, advice, "it is left out");
    });
    let download = build!(drover_api::Artifact { headers, insecure, add_mode, ..download.ok()? });
    Some(Artifact { download, place: Spanned::new(place, &text.span) })
}

/// The task's binds must be known.
pub fn downloads(
    artifacts: &[Artifact],
    credentials: &Credentials,
    layout: &mut Layout,
) -> Vec<drover_api::Artifact> {
    let mut downloads = Vec::new();
    for Artifact { place, download } in artifacts {
        let path = Spanned::new(layout.bound_path_of(place), &place.span);
        let texts = [&download.url].into_iter().chain(download.headers.values()).cloned().collect::<String>();
        let (path, credentials) = (credentials.scope.value(&path), credentials.named_in(&texts));
        downloads.push(build!(drover_api::Artifact { path, credentials, ..download.clone() }));
    }
    downloads
}
