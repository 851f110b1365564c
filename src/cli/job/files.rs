//! Reads the files that `run`, `plan` and `validate` are given, in whichever form each is.

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, Command, FromArgMatches};
use drover_ops::{
    Session,
    job::{self, FileError, Manifest},
};

use crate::cli::{Connect, Error, import, input, output};

#[derive(Debug, Args)]
pub struct Files {
    /// Manifests, which may hold several Jobs, or Nomad job files in HCL or JSON; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    nomad: Nomad,
}

/// The importer's flags, and whether any was given, which they do not say themselves.
#[derive(Debug)]
struct Nomad {
    flags: import::Flags,
    are_given: bool,
}

impl FromArgMatches for Nomad {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let are_given = import::Flags::group_id().is_some_and(|group| matches.contains_id(group.as_str()));
        Ok(Self { flags: import::Flags::from_arg_matches(matches)?, are_given })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.flags.update_from_arg_matches(matches)
    }
}

impl Args for Nomad {
    fn augment_args(command: Command) -> Command {
        import::Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        import::Flags::augment_args_for_update(command)
    }
}

impl Files {
    /// All of the Jobs or none, with every problem in every file reported.
    fn load(&self) -> Result<Vec<Manifest>, Error> {
        let (mut manifests, mut problems) = (Vec::new(), Vec::new());
        let mut has_nomad_file = false;
        for path in &self.files {
            let bytes = input::read(path)?;
            let is_nomad = job::is_nomad_file(path, &bytes);
            has_nomad_file |= is_nomad;
            match self.parse(path, &bytes, is_nomad) {
                Ok(found) => manifests.extend(found),
                Err(found) => problems.extend(found),
            }
        }
        match problems.as_slice() {
            [] if self.nomad.are_given && !has_nomad_file => Err(Error::new(
                "flags such as --var and --image are for Nomad job files, and change no manifest",
            )),
            [] => Ok(manifests),
            [only] => Err(Error::new(only)),
            several => {
                several.iter().for_each(output::note);
                Err(Error::new(format!("the input has {}", output::count(several.len(), "problem"))))
            }
        }
    }

    /// Loads the Jobs without a cluster, and so without knowing the context's namespace.
    pub fn check(&self, connect: &Connect) -> Result<Vec<Manifest>, Error> {
        let mut manifests = self.load()?;
        place(&mut manifests, connect, "")?;
        Ok(manifests)
    }

    /// Loads the Jobs, and only then connects. Each comes back with its namespace.
    pub async fn open(&self, connect: &Connect) -> Result<(Vec<Manifest>, Session), Error> {
        let mut manifests = self.load()?;
        let session = if manifests.iter().all(|manifest| manifest.job().metadata.namespace.is_some()) {
            connect.open_anywhere().await?
        } else {
            connect.open().await?
        };
        place(&mut manifests, connect, session.namespace())?;

        Ok((manifests, session))
    }

    fn parse(&self, path: &Path, bytes: &[u8], is_nomad: bool) -> Result<Vec<Manifest>, Vec<String>> {
        let manifests = if is_nomad {
            let job = self.nomad.flags.load(path, bytes).map_err(|error| vec![error.to_string()])?;
            job::validate_imported(&job).map(|manifest| vec![manifest])
        } else {
            job::validate(bytes)
        };
        let file = input::name_of(path);
        let describe = |FileError { line, message }| match line {
            Some(line) => format!("{file}:{line}: {message}"),
            None => format!("{file}: {message}"),
        };
        manifests.map_err(|problems| problems.into_iter().map(describe).collect())
    }
}

/// Gives each Job its namespace.
fn place(manifests: &mut [Manifest], connect: &Connect, of_context: &str) -> Result<(), Error> {
    for manifest in &mut *manifests {
        let namespace = connect.namespace_for(manifest.job())?;
        manifest.set_namespace(namespace.as_deref().unwrap_or(of_context));
    }
    Ok(job::check_unique(manifests)?)
}

#[cfg(test)]
mod tests {

    use super::*;

    fn placed(namespaces: &[Option<&str>], flag: Option<&str>) -> Result<Vec<String>, String> {
        let manifest = |namespace: &Option<&str>| {
            let mut job = drover_testkit::job("web", 1, "{}");
            job.metadata.namespace = namespace.map(str::to_owned);
            job::validate_imported(&job).unwrap()
        };
        let mut manifests: Vec<_> = namespaces.iter().map(manifest).collect();
        let mut connect = Connect::default();
        connect.namespace = flag.map(str::to_owned);
        place(&mut manifests, &connect, "home").map_err(|error| error.to_string())?;
        Ok(manifests.iter().map(|manifest| manifest.namespace().to_owned()).collect())
    }

    #[test]
    fn each_job_gets_one_namespace_and_is_given_once() {
        assert_eq!(placed(&[None, Some("shop")], None).unwrap(), ["home", "shop"]);
        assert!(placed(&[Some("shop")], Some("lab")).unwrap_err().contains("--namespace says lab"));
        assert_eq!(placed(&[None, Some("home")], None).unwrap_err(), "job web is given twice");
    }
}
