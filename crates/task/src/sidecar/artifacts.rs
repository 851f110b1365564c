//! Downloads a task's artifacts, and checks their digests. No message quotes an address, which may hold a credential.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::OpenOptions;
use drover_api::{
    Artifact,
    sidecar::{Services, TaskPlan},
};
use ureq::http::{Request, Uri};

use super::{archive::Unpacker, git::Checkout, owned_by, volumes};
use crate::{
    expand::{self, Variables},
    http::{self, Trust},
};

const PATIENCE: Duration = Duration::from_secs(60);
const DOWNLOAD: &str = ".drover-download";
const OBJECTS: &str = ".drover-objects";
const GIT_REQUEST: &str = "application/x-git-upload-pack-request";

pub fn fetch(artifact: &Artifact, task: &TaskPlan, variables: &Variables, services: &Services) -> Result<()> {
    let filled = |text: &str| expand::whole(text, variables);
    let path = filled(&artifact.path);
    let url: Uri = filled(&artifact.url)
        .parse()
        .with_context(|| format!("the artifact for {path} has no valid address"))?;
    let host = url.host().unwrap_or_default().to_owned();
    let download = || {
        let place = task.mounts.place(Path::new(&path)).context("that is in no emptyDir")?;
        let root = volumes::open(&volumes::root_of(&place))?;
        let trust = if artifact.insecure {
            Trust::Anyone
        } else {
            Trust::Authorities(services.authorities.as_deref())
        };
        let agent = http::agent(trust, PATIENCE);
        let fetch = |address: &str, body: Option<String>| {
            let address: Uri = address.parse().ok().context("it leads to an address that is not valid")?;
            // A submodule may be another server's.
            let headers = artifact.headers.iter().filter(|_| address.host() == url.host());
            let request = headers
                .fold(Request::builder(), |request, (name, value)| request.header(name, filled(value)));
            let request = request.uri(address);
            let response = match body {
                Some(body) => {
                    agent.run(request.method("POST").header("content-type", GIT_REQUEST).body(body)?)
                }
                None => agent.run(request.body(())?),
            };
            let response = response.map_err(without_address)?;
            ensure!(response.status().is_success(), "it answered {}", response.status());
            Ok(Box::new(response.into_body().into_reader()) as Box<dyn Read>)
        };
        let subdirectory = &artifact.subdirectory.as_deref().map(filled).unwrap_or_default();
        let unpacker =
            &Unpacker { artifact, root: &root, target: &place.path, subdirectory, owner: owned_by(task) };
        if let Some(revision) = &artifact.git {
            root.create_dir_all(OBJECTS)?;
            let checkout = Checkout { fetch: &fetch, objects: &root.open_dir(OBJECTS)?, unpacker };
            let taken = checkout.commit(&url.to_string(), &filled(revision), Path::new(""))?;
            ensure!(taken > 0, "the repository has no file there");
            return Ok(root.remove_dir_all(OBJECTS)?);
        }

        let options = OpenOptions::new().read(true).write(true).create(true).truncate(true).clone();
        let mut file = root.open_with(DOWNLOAD, &options)?.into_std();
        // It lasts for as long as it is open.
        root.remove_file(DOWNLOAD)?;
        io::copy(&mut fetch(&url.to_string(), None)?, &mut file)?;
        if let Some(checksum) = &artifact.checksum {
            verify(&mut file, &filled(checksum))?;
        }
        file.rewind()?;
        unpacker.unpack(file)
    };
    download().with_context(|| format!("cannot download {path} from {host}"))
}

fn without_address(error: ureq::Error) -> anyhow::Error {
    match error {
        ureq::Error::BadUri(_) => anyhow::anyhow!("its address, or one that it leads to, is not valid"),
        other => other.into(),
    }
}

/// `checksum` is a digest, with or without the name of its kind and a colon before it.
fn verify(file: &mut File, checksum: &str) -> Result<()> {
    macro_rules! digest {
        ($library:ident::$kind:ident) => {{
            use $library::Digest;
            let mut hasher = $library::$kind::new();
            for_each_block(file, |block| hasher.update(block))?;
            hex::encode(hasher.finalize())
        }};
    }
    let (kind, wanted) = checksum.split_once(':').unwrap_or(("", checksum));
    let found = match (kind, wanted.len()) {
        ("md5", _) | ("", 32) => digest!(md5::Md5),
        ("sha1", _) | ("", 40) => digest!(sha1::Sha1),
        ("sha256", _) | ("", 64) => digest!(sha2::Sha256),
        ("sha512", _) | ("", 128) => digest!(sha2::Sha512),
        _ => bail!("its checksum is no md5, sha1, sha256 or sha512 digest"),
    };
    ensure!(found.eq_ignore_ascii_case(wanted), "its digest is {found}, and the job expects {wanted}");
    Ok(())
}

fn for_each_block(file: &mut File, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    file.rewind()?;
    let (mut reader, mut block) = (BufReader::new(file), [0; 8192]);
    loop {
        match reader.read(&mut block)? {
            0 => return Ok(()),
            length => take(&block[..length]),
        }
    }
}
