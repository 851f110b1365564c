//! Reads and writes in the tasks' volumes. A task can put links there, and none is followed out of its volume.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions},
};
use drover_api::sidecar::{Place, paths};

#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    pub mode: u32,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl Default for Attributes {
    fn default() -> Self {
        Self { mode: 0o644, uid: None, gid: None }
    }
}

impl Attributes {
    pub fn apply(self, file: &File) -> io::Result<()> {
        fchown(file, self.uid, self.gid)?;
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}

/// Where the sidecar has the place's volume.
pub fn root_of(place: &Place) -> PathBuf {
    Path::new(paths::VOLUMES).join(&place.volume)
}

pub fn open(root: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(root, ambient_authority())
}

/// Makes the directory and those above it, as `owner`'s. Those that exist stay as they are.
pub fn make_directories(root: &Dir, path: &Path, owner: Attributes) -> io::Result<()> {
    let missing = path.ancestors().take_while(|above| !above.as_os_str().is_empty() && !root.is_dir(above));
    for directory in missing.collect::<Vec<_>>().into_iter().rev() {
        root.create_dir(directory)?;
        // Only the image may know the task's user, and a task may write beside its files.
        let mode = if owner.uid.is_some() { 0o755 } else { 0o777 };
        Attributes { mode, ..owner }.apply(&root.open(directory)?.into_std())?;
    }
    Ok(())
}

/// Gives the file new content in one step, so that no reader sees half of it.
pub fn replace(root: &Path, path: &Path, content: &[u8], attributes: Attributes) -> io::Result<()> {
    let root = open(root)?;
    make_directories(&root, path.parent().unwrap_or(path), attributes)?;
    let draft = path.with_file_name(format!(".{}.drover", path.file_name().unwrap_or_default().display()));
    let _ = root.remove_file(&draft);
    let mut file = root.open_with(&draft, OpenOptions::new().write(true).create_new(true))?.into_std();
    attributes.apply(&file)?;
    file.write_all(content)?;
    root.rename(&draft, &root, path)
}

/// For a file that a container has mounted, and that must therefore stay the same file.
pub fn overwrite(root: &Path, path: &Path, content: &[u8], attributes: Attributes) -> io::Result<()> {
    let directory = open(root)?;
    if !directory.is_file(path) {
        return replace(root, path, content, attributes);
    }
    // Its owner may have made it read-only, or it may be meant to be so.
    directory.set_permissions(
        path,
        cap_std::fs::Permissions::from_std(Permissions::from_mode(attributes.mode | 0o200)),
    )?;
    let mut file = directory.open_with(path, OpenOptions::new().write(true))?.into_std();
    // It is never empty on the way, which a program that watches it would take for its new content.
    file.write_all(content)?;
    file.set_len(content.len().try_into().map_err(io::Error::other)?)?;
    attributes.apply(&file)
}

/// Fails for a file of more than `limit` bytes.
pub fn read(place: &Place, limit: u64) -> io::Result<String> {
    let (root, mut text) = (open(&root_of(place))?, String::new());
    if root.metadata(&place.path)?.len() > limit || !root.is_file(&place.path) {
        return Err(io::Error::other(format!("it is no file of at most {limit} bytes")));
    }
    root.open(&place.path)?.take(limit).read_to_string(&mut text)?;
    Ok(text)
}

#[cfg(test)]
pub mod tests {
    use std::{
        fs,
        os::unix::fs::{MetadataExt, symlink},
    };

    use super::*;

    /// An empty directory that is removed when this is dropped.
    pub struct Scratch(pub PathBuf);

    impl Scratch {
        pub fn new(name: &str) -> Self {
            let path = std::env::temp_dir().join(format!("drover-task-{name}-{}", std::process::id()));
            fs::create_dir_all(&path).unwrap();
            Self(path)
        }
    }

    impl Drop for Scratch {
        fn drop(&mut self) {
            let _ = fs::remove_dir_all(&self.0);
        }
    }

    #[test]
    fn a_mounted_file_stays_the_same_file_even_if_it_is_read_only() {
        let (scratch, path) = (Scratch::new("mounted"), Path::new("conf/web.conf"));
        let attributes = Attributes { mode: 0o400, ..Attributes::default() };
        overwrite(&scratch.0, path, b"a long first version", attributes).unwrap();
        let before = fs::metadata(scratch.0.join(path)).unwrap();
        overwrite(&scratch.0, path, b"second", attributes).unwrap();
        let after = fs::metadata(scratch.0.join(path)).unwrap();
        assert_eq!((after.ino(), after.mode() & 0o777), (before.ino(), 0o400));
        assert_eq!(fs::read_to_string(scratch.0.join(path)).unwrap(), "second");
    }

    #[test]
    fn a_link_that_a_task_has_made_leads_no_write_out_of_its_volume() {
        let (volume, outside) = (Scratch::new("volume"), Scratch::new("outside"));
        symlink(&outside.0, volume.0.join("conf")).unwrap();
        assert!(replace(&volume.0, Path::new("conf/web.conf"), b"text", Attributes::default()).is_err());
        assert_eq!(fs::read_dir(&outside.0).unwrap().count(), 0);
    }
}
