//! Puts a download in its place: as one file, or as what its archive holds.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use drover_api::{Archive, Artifact, Compression};

use super::volumes::{self, Attributes};

const PLAIN_FILE: u32 = 0o644;
const PLAIN_DIRECTORY: u32 = 0o755;

pub struct Unpacker<'a> {
    pub artifact: &'a Artifact,
    pub root: &'a Dir,
    pub target: &'a Path,
    /// Empty for the whole archive.
    pub subdirectory: &'a str,
    pub owner: Attributes,
}

pub enum Entry<'a> {
    Directory {
        mode: u32,
    },
    File {
        content: &'a mut dyn Read,
        mode: u32,
    },
    Link(PathBuf),
    /// Another name for the entry at this path of the archive.
    HardLink(PathBuf),
}

impl Unpacker<'_> {
    pub fn unpack(&self, download: File) -> Result<()> {
        let taken = match self.artifact.archive {
            Some(Archive::Zip) => self.zip(download)?,
            Some(_) => self.tar(self.decompressed(download))?,
            None => {
                return self.put(
                    self.target,
                    Entry::File { content: &mut self.decompressed(download), mode: PLAIN_FILE },
                );
            }
        };
        ensure!(
            taken > 0,
            "the archive holds no file{}",
            if self.subdirectory.is_empty() { "" } else { " in that directory" }
        );
        ensure!(
            taken == 1 || !self.artifact.single_file,
            "the archive holds {taken} files, and one was expected"
        );
        Ok(())
    }

    fn decompressed(&self, download: File) -> Box<dyn Read> {
        let download = BufReader::new(download);
        match self.artifact.compression {
            Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(download)),
            Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(download)),
            Some(Compression::Xz) => Box::new(lzma_rust2::XzReader::new(download, true)),
            _ => Box::new(download),
        }
    }

    /// Returns how many files it has taken.
    fn tar(&self, content: impl Read) -> Result<usize> {
        let mut taken = 0;
        for entry in tar::Archive::new(content).entries()? {
            let mut entry = entry?;
            let (name, kind, mode) =
                (entry.path()?.into_owned(), entry.header().entry_type(), entry.header().mode()?);
            let link = entry.link_name()?.unwrap_or_default().into_owned();
            taken += match kind {
                tar::EntryType::Directory => self.take(&name, Entry::Directory { mode })?,
                tar::EntryType::Symlink => self.take(&name, Entry::Link(link))?,
                tar::EntryType::Link => self.take(&name, Entry::HardLink(link))?,
                tar::EntryType::Regular | tar::EntryType::GNUSparse => {
                    self.take(&name, Entry::File { content: &mut entry, mode })?
                }
                _ => 0,
            };
        }
        Ok(taken)
    }

    fn zip(&self, download: File) -> Result<usize> {
        let (mut archive, mut taken) = (zip::ZipArchive::new(BufReader::new(download))?, 0);
        for position in 0..archive.len() {
            let mut entry = archive.by_index(position)?;
            let name = PathBuf::from(&*entry.name()?);
            taken += if entry.is_dir() {
                self.take(&name, Entry::Directory { mode: entry.unix_mode().unwrap_or(PLAIN_DIRECTORY) })?
            } else if entry.is_symlink() {
                self.take(&name, Entry::Link(io::read_to_string(entry.take(4096))?.into()))?
            } else {
                let mode = entry.unix_mode().unwrap_or(PLAIN_FILE);
                self.take(&name, Entry::File { content: &mut entry, mode })?
            };
        }
        Ok(taken)
    }

    /// Returns 1 for a file that is wanted, and otherwise 0.
    pub fn take(&self, name: &Path, entry: Entry) -> Result<usize> {
        let is_file = !matches!(entry, Entry::Directory { .. });
        let Some(path) = self.path_of(name)?.filter(|_| is_file || !self.artifact.single_file) else {
            return Ok(0);
        };
        self.put(&path, entry).with_context(|| format!("cannot unpack {}", name.display()))?;
        Ok(is_file.into())
    }

    /// Where the archive's entry goes, if it is wanted.
    fn path_of(&self, name: &Path) -> Result<Option<PathBuf>> {
        if name.components().any(|part| part == Component::ParentDir) {
            bail!("the archive's {} would leave its directory", name.display());
        }
        let mut parts = name.components().filter(|part| matches!(part, Component::Normal(_)));
        for pattern in self.subdirectory.split('/').filter(|pattern| !pattern.is_empty()) {
            if !parts.next().is_some_and(|part| matches(pattern, &part.as_os_str().to_string_lossy())) {
                return Ok(None);
            }
        }
        let rest = parts.filter(|_| !self.artifact.single_file);
        Ok(Some(self.target.components().chain(rest).collect()))
    }

    fn put(&self, path: &Path, entry: Entry) -> Result<()> {
        let root = self.root;
        if let Entry::Directory { mode } = entry {
            volumes::make_directories(root, path, self.owner)?;
            // The target may be a whole volume. With `addMode`, the files are for a user who is not their owner.
            if path != self.target && self.artifact.add_mode.is_none() {
                Attributes { mode: mode & 0o777 | 0o700, ..self.owner }
                    .apply(&root.open(path)?.into_std())?;
            }
            return Ok(());
        }
        volumes::make_directories(root, path.parent().unwrap_or(path), self.owner)?;
        // An earlier try may have left it.
        let _ = root.remove_file(path);
        match entry {
            Entry::File { content, mode } => {
                let mut file = root.create(path)?.into_std();
                io::copy(content, &mut file)?;
                let mode = mode & 0o777 | u32::from(self.artifact.add_mode.unwrap_or_default());
                Attributes { mode, ..self.owner }.apply(&file)?;
            }
            Entry::Link(target) => root.symlink_contents(target, path)?,
            Entry::HardLink(original) => {
                root.hard_link(
                    self.path_of(&original)?.context("it is another name for a file that is left out")?,
                    root,
                    path,
                )?;
            }
            Entry::Directory { .. } => {}
        }
        Ok(())
    }
}

/// A pattern has one `*` at most.
fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write, os::unix::fs::PermissionsExt};

    use drover_api::build;

    use super::*;
    use crate::sidecar::volumes::tests::Scratch;

    fn unpack(scratch: &Scratch, artifact: &Artifact, subdirectory: &str, download: &[u8]) -> Result<()> {
        fs::write(scratch.0.join("download"), download)?;
        let (root, owner) = (&volumes::open(&scratch.0)?, Attributes::default());
        let unpacker = Unpacker { artifact, root, target: Path::new("out"), subdirectory, owner };
        unpacker.unpack(File::open(scratch.0.join("download"))?)
    }

    fn tarball(names: &[&str]) -> Vec<u8> {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for name in names {
            let mut header = tar::Header::new_old();
            // The library would refuse to write a name that climbs.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_mode(0o640);
            header.set_size(4);
            header.set_cksum();
            archive.append(&header, &b"text"[..]).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn a_directory_of_a_release_is_unpacked_and_can_be_again() {
        let scratch = Scratch::new("release");
        let artifact = build!(Artifact {
            archive: Some(Archive::Tar),
            compression: Some(Compression::Gzip),
            add_mode: Some(0o555)
        });
        let download = tarball(&["./lantern-1.2/bin/lantern", "./lantern-1.2/README", "NOTICE"]);
        for _ in 0..2 {
            unpack(&scratch, &artifact, "lantern-*/bin", &download).unwrap();
        }
        let mode = fs::metadata(scratch.0.join("out/lantern")).unwrap().permissions().mode();
        assert_eq!((mode & 0o777, fs::read_dir(scratch.0.join("out")).unwrap().count()), (0o755, 1));
        let failure = |subdirectory, download: &[u8]| {
            unpack(&scratch, &artifact, subdirectory, download).unwrap_err().to_string()
        };
        assert_eq!(failure("lamp", &download), "the archive holds no file in that directory");
        assert_eq!(
            failure("", &tarball(&["../escape"])),
            "the archive's ../escape would leave its directory"
        );
    }

    #[test]
    fn what_is_private_in_an_archive_stays_so() {
        let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        let with_mode = |mode| zip::write::SimpleFileOptions::default().unix_permissions(mode);
        archive.add_directory("keys", with_mode(0o700)).unwrap();
        archive.start_file("keys/id", with_mode(0o600)).unwrap();
        let (scratch, download) = (Scratch::new("private"), archive.finish().unwrap().into_inner());
        unpack(&scratch, &build!(Artifact { archive: Some(Archive::Zip) }), "", &download).unwrap();
        let mode = |path| fs::metadata(scratch.0.join(path)).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode("out/keys"), mode("out/keys/id")), (0o700, 0o600));
    }

    #[test]
    fn the_one_file_of_a_zip_takes_the_given_name() {
        let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        archive.start_file("dist/tool", zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(b"text").unwrap();
        let (scratch, download) = (Scratch::new("zip"), archive.finish().unwrap().into_inner());
        unpack(&scratch, &build!(Artifact { archive: Some(Archive::Zip), single_file: true }), "", &download)
            .unwrap();
        assert_eq!(fs::read_to_string(scratch.0.join("out")).unwrap(), "text");
    }
}
