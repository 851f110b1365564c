//! Takes the files of one commit from a Git server, over its HTTP protocol. A pod has no `git`, and the libraries
//! that clone are several times the size of this program.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use flate2::bufread::ZlibDecoder;
use sha1::{Digest, Sha1};

use super::archive::{Entry, Unpacker};

/// Of submodules within submodules, and of directories within directories.
const DEEPEST: usize = 64;
/// An object is held in memory while it is checked.
const LARGEST_OBJECT: u64 = 48 << 20;
const KINDS: [&str; 4] = ["commit", "tree", "blob", "tag"];
/// The kind of an object that is told as a change to another.
const DELTA: u8 = 7;

/// Makes a GET, or with a body a POST.
pub type Fetch<'a> = &'a dyn Fn(&str, Option<String>) -> Result<Box<dyn Read>>;

pub struct Checkout<'a> {
    pub fetch: Fetch<'a>,
    /// Holds each object under its ID, in the form that the ID is a digest of.
    pub objects: &'a Dir,
    pub unpacker: &'a Unpacker<'a>,
}

/// The repository that a tree is of.
struct Repository<'a> {
    url: &'a str,
    root: &'a Path,
    root_tree: &'a str,
}

struct TreeEntry {
    mode: String,
    name: String,
    id: String,
}

impl Checkout<'_> {
    /// `revision` is `HEAD`, a branch, a tag or the start of a commit's ID. Returns how many files it has taken.
    pub fn commit(&self, url: &str, revision: &str, root: &Path) -> Result<usize> {
        let url = url.trim_end_matches('/');
        let mut id = self.download(url, revision)?;
        // A tag names its object in its first line, as a commit does its tree.
        while let (kind @ ("tag" | "commit"), content) = self.read(&id)? {
            let first = content.split(|&byte| byte == b' ' || byte == b'\n').nth(1);
            id = String::from_utf8(first.with_context(|| format!("a {kind} is empty"))?.to_vec())?;
        }
        self.tree(&Repository { url, root, root_tree: &id }, &id, root)
    }

    /// Returns the revision's ID.
    fn download(&self, url: &str, revision: &str) -> Result<String> {
        let mut listing = (self.fetch)(&format!("{url}/info/refs?service=git-upload-pack"), None)?;
        // The first lines only name the service.
        lines(&mut listing)?;
        let listed = lines(&mut listing)?;
        let references: BTreeMap<_, _> = listed
            .iter()
            .filter_map(|line| line.split(['\0', '\n']).next()?.split_once(' ').map(|(id, name)| (name, id)))
            .collect();
        let named = ["", "refs/heads/", "refs/tags/"]
            .iter()
            .find_map(|start| references.get(&*format!("{start}{revision}")).copied());
        let serves_any = listed.first().is_some_and(|line| line.contains("allow-reachable-sha1-in-want"));
        let exact = named.or((serves_any && revision.len() == 40).then_some(revision));
        let is_id = revision.len() >= 4 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(exact.is_some() || is_id, "it has no branch or tag {revision}");

        let line = |text: String| format!("{:04x}{text}\n", text.len() + 5);
        let wanted = match exact {
            Some(id) => line(format!("want {id} shallow")) + &line("deepen 1".to_owned()),
            None => references
                .iter()
                .filter(|(name, _)| name.starts_with("refs/heads/"))
                .map(|(_, id)| line(format!("want {id}")))
                .collect(),
        };
        let request = format!("{wanted}0000{}", line("done".to_owned()));
        let mut reply = BufReader::new((self.fetch)(&format!("{url}/git-upload-pack"), Some(request))?);
        while packet(&mut reply)?.as_deref() != Some("NAK\n") {}
        let commits = self.store_pack(&mut reply)?;
        let found = || commits.into_iter().find(|id| id.starts_with(revision));
        exact.map(str::to_owned).or_else(found).with_context(|| format!("it has no commit {revision}"))
    }

    /// Returns the IDs of its commits.
    fn store_pack(&self, pack: &mut impl BufRead) -> Result<Vec<String>> {
        let [b'P', b'A', b'C', b'K', _, _, _, _, count @ ..] = bytes::<12>(pack)? else {
            bail!("it sent no pack")
        };
        let mut commits = Vec::new();
        for _ in 0..u32::from_be_bytes(count) {
            let [first] = bytes(pack)?;
            if first & 0x80 != 0 {
                number(pack)?;
            }
            let kind = first >> 4 & 7;
            let base = (kind == DELTA).then(|| bytes::<20>(pack).map(hex::encode)).transpose()?;
            let mut content = Vec::new();
            ZlibDecoder::new(&mut *pack).take(LARGEST_OBJECT + 1).read_to_end(&mut content)?;
            let (kind, content) = match base {
                Some(base) => {
                    self.read(&base).and_then(|(kind, old)| Ok((kind, patched(&old, &content)?)))?
                }
                None => (kind_numbered(kind)?, content),
            };
            ensure!(
                content.len() as u64 <= LARGEST_OBJECT,
                "it has a file of over {} MiB",
                LARGEST_OBJECT >> 20
            );
            let header = format!("{kind} {}\0", content.len());
            let id = hex::encode(Sha1::new().chain_update(&header).chain_update(&content).finalize());
            self.objects.write(&id, [header.as_bytes(), &content].concat())?;
            if kind == "commit" {
                commits.push(id);
            }
        }
        Ok(commits)
    }

    fn read(&self, id: &str) -> Result<(&'static str, Vec<u8>)> {
        let mut stored = self.objects.read(id).context("an object is missing from what it sent")?;
        let kind = KINDS.into_iter().find(|kind| stored.starts_with(kind.as_bytes()));
        let start = stored.iter().position(|&byte| byte == 0).map_or(0, |end| end + 1);
        Ok((kind.context("an object is damaged")?, stored.split_off(start)))
    }

    fn entries(&self, tree: &str) -> Result<Vec<TreeEntry>> {
        let content = self.read(tree)?.1;
        let (mut rest, mut entries) = (&content[..], Vec::new());
        while !rest.is_empty() {
            let mut head = Vec::new();
            rest.read_until(0, &mut head)?;
            let head = String::from_utf8(head).context("a file's name is not UTF-8")?;
            let (mode, name) = head.trim_end_matches('\0').split_once(' ').context("a tree is damaged")?;
            entries.push(TreeEntry {
                mode: mode.into(),
                name: name.into(),
                id: hex::encode(bytes::<20>(&mut rest)?),
            });
        }
        Ok(entries)
    }

    fn tree(&self, repository: &Repository, id: &str, directory: &Path) -> Result<usize> {
        ensure!(directory.components().count() < DEEPEST, "its directories are over {DEEPEST} deep");
        let mut taken = 0;
        for TreeEntry { mode, name, id } in self.entries(id)? {
            let path = directory.join(name);
            taken += match &*mode {
                "40000" => self.tree(repository, &id, &path)?,
                "160000" => self.commit(&self.submodule_url(repository, &path)?, &id, &path)?,
                "120000" => {
                    self.unpacker.take(&path, Entry::Link(String::from_utf8(self.read(&id)?.1)?.into()))?
                }
                _ => {
                    let mode = if mode == "100755" { 0o755 } else { 0o644 };
                    self.unpacker.take(&path, Entry::File { content: &mut &self.read(&id)?.1[..], mode })?
                }
            };
        }
        Ok(taken)
    }

    fn submodule_url(&self, repository: &Repository, path: &Path) -> Result<String> {
        let list = self.entries(repository.root_tree)?.into_iter().find(|entry| entry.name == ".gitmodules");
        let list = String::from_utf8(self.read(&list.context("it has no .gitmodules")?.id)?.1)?;
        let setting = |section: &str, name: &str| {
            let mut pairs = section.lines().filter_map(|line| line.split_once('='));
            pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
        };
        let is_its =
            |section: &&str| setting(section, "path").is_some_and(|own| repository.root.join(own) == path);
        let url = list.split("[submodule").find(is_its).and_then(|section| setting(section, "url"));
        let url = url.with_context(|| format!("the submodule {} has no address", path.display()))?;
        let (mut base, mut rest) = (repository.url, &*url);
        while let Some(after) = rest.strip_prefix("../") {
            (base, rest) = (base.rsplit_once('/').map_or(base, |(above, _)| above), after);
        }
        Ok(if rest == url { url } else { format!("{base}/{rest}") })
    }
}

fn kind_numbered(number: u8) -> Result<&'static str> {
    KINDS.get(usize::from(number).wrapping_sub(1)).copied().context("its pack is damaged")
}

fn bytes<const N: usize>(input: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).context("its answer ends too soon")?;
    Ok(bytes)
}

/// Skips a number, whose last byte is the first without its high bit.
fn number(input: &mut impl Read) -> Result<()> {
    while bytes::<1>(input)?[0] & 0x80 != 0 {}
    Ok(())
}

/// One line of the protocol, or `None` for the mark that ends a list of them.
fn packet(input: &mut impl Read) -> Result<Option<String>> {
    let length =
        str::from_utf8(&bytes::<4>(input)?).ok().and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let Some(length) = length.context("that is no Git server")?.checked_sub(4) else { return Ok(None) };
    let line = std::io::read_to_string(input.take(length))?;
    ensure!(!line.starts_with("ERR "), "it answered {}", line.trim());
    Ok(Some(line))
}

fn lines(input: &mut impl Read) -> Result<Vec<String>> {
    std::iter::from_fn(|| packet(input).transpose()).collect()
}

/// A delta has both sizes, and then steps that each copy a stretch of the base or bring their own bytes.
fn patched(base: &[u8], mut delta: &[u8]) -> Result<Vec<u8>> {
    number(&mut delta).and_then(|()| number(&mut delta))?;
    let mut result = Vec::new();
    while !delta.is_empty() && result.len() as u64 <= LARGEST_OBJECT {
        let [step] = bytes(&mut delta)?;
        let stretch = if step & 0x80 == 0 {
            delta.split_off(..usize::from(step))
        } else {
            // Each low bit says whether one more byte of the start, and then of the length, follows.
            let mut field = |bits: std::ops::Range<u8>| {
                let first = bits.start;
                let mut given = bits.filter(|bit| step >> bit & 1 == 1);
                given.try_fold(0, |sum, bit| {
                    anyhow::Ok(sum | usize::from(bytes::<1>(&mut delta)?[0]) << (8 * (bit - first)))
                })
            };
            let (start, length) = (field(0..4)?, field(4..7)?);
            base.get(start..start + if length == 0 { 0x10000 } else { length })
        };
        result.extend(stretch.context("its pack is damaged")?);
    }
    Ok(result)
}
