//! `drover crds`: the definitions as YAML.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use drover_api::crd;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write one file for each definition into this directory, instead of printing them
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot encode the definitions: {0}")]
    Encode(String),
    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),
}

pub fn run(args: &Args) -> Result<(), Error> {
    for definition in crd::all() {
        let yaml = serde_saphyr::to_string(&definition).map_err(|error| Error::Encode(error.to_string()))?;
        let document = format!("---\n{yaml}");
        match &args.out_dir {
            Some(dir) => save(dir, &definition.spec.names.plural, &document)?,
            None => match io::stdout().write_all(document.as_bytes()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                result => result.map_err(|error| Error::Write("standard output".into(), error))?,
            },
        }
    }
    Ok(())
}

fn save(dir: &Path, plural: &str, document: &str) -> Result<(), Error> {
    let path = dir.join(format!("{plural}.yaml"));
    fs::create_dir_all(dir)
        .and_then(|()| fs::write(&path, document))
        .map_err(|error| Error::Write(path, error))
}
