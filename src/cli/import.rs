//! `drover job import`, and the reading of Nomad job files for the other commands. It needs no cluster.

use std::{
    env,
    io::{self, Write},
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use drover_api::Job;
use drover_jobspec as jobspec;
use drover_jobspec::{File, Finding, Input, MHZ_PER_CORE, Options, Variables};
use drover_ops::job;

use super::{
    Connect, Error,
    input::{name_of, read},
    output::{self, Format},
};

#[derive(Debug, clap::Args)]
#[group(id = "import")]
pub struct Args {
    /// A Nomad job, in HCL or JSON; - reads standard input
    file: PathBuf,

    /// The form of the manifest
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    flags: Flags,
}

/// How a Nomad job file is read.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "nomad")]
pub struct Flags {
    /// Set one of the file's variables. NOMAD_VAR_<name> works too
    #[arg(long = "var", value_name = "NAME=VALUE", help_heading = HEADING)]
    vars: Vec<String>,

    /// Read variables from a file, in HCL or JSON
    #[arg(long = "var-file", value_name = "FILE", help_heading = HEADING)]
    var_files: Vec<PathBuf>,

    /// How many of Nomad's MHz make one core
    #[arg(long, value_name = "MHZ", default_value_t = MHZ_PER_CORE, help_heading = HEADING)]
    mhz_per_core: NonZeroU32,

    /// Run an exec, raw_exec or java task in this image, and not from the node; without TASK, all of them. With TASK, also for an image that is not fixed
    #[arg(long = "image", value_name = "[TASK=]IMAGE", value_parser = image, help_heading = HEADING)]
    images: Vec<(Option<String>, String)>,

    /// Mount this path of the node for a host volume, which the Nodes then need not declare
    #[arg(long = "host-volume", value_name = "SOURCE=PATH", value_parser = host_volume, help_heading = HEADING)]
    host_volumes: Vec<(String, String)>,

    /// Mount the PersistentVolumeClaim of its name for this host volume. `job run` does so by itself if that exists
    #[arg(long = "claim", value_name = "SOURCE", help_heading = HEADING)]
    claims: Vec<String>,
    /// A host volume that holds the same data on every node that has it
    #[arg(long = "shared-volume", value_name = "SOURCE", help_heading = HEADING)]
    shared_volumes: Vec<String>,
    /// A directory that holds the same data on every node, such as an NFS mount. It goes into the sharedPaths of each group that writes to its node
    #[arg(long = "shared-dir", value_name = "PATH", value_parser = super::controller::absolute_path, help_heading = HEADING)]
    shared_dirs: Vec<PathBuf>,

    /// The number of a user or a group that the file names
    #[arg(long = "id", value_name = "NAME=NUMBER", value_parser = id, help_heading = HEADING)]
    ids: Vec<(String, u32)>,

    /// The pool of a job that names none; all means any [default: default]
    #[arg(long, value_name = "POOL", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = HEADING)]
    node_pool: Option<String>,

    /// Go on without what a refusal names in brackets, such as connect
    #[arg(long = "waive", value_name = "NAME", value_delimiter = ',', help_heading = HEADING)]
    waivers: Vec<String>,
}

const HEADING: &str = "Nomad job files";

fn word(text: &str) -> Result<String, &'static str> {
    let is_word = !text.is_empty() && !text.contains(char::is_whitespace);
    if is_word { Ok(text.to_owned()) } else { Err("expected the name of an image") }
}

fn image(text: &str) -> Result<(Option<String>, String), &'static str> {
    let (task, image) = text.rsplit_once('=').map_or((None, text), |(task, image)| (Some(task), image));
    Ok((task.map(str::to_owned), word(image)?))
}

fn host_volume(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(_, path)| path.starts_with('/'));
    pair.map(|(source, path)| (source.to_owned(), path.to_owned())).ok_or("expected SOURCE=/absolute/path")
}

fn id(text: &str) -> Result<(String, u32), &'static str> {
    let pair = text.split_once('=').and_then(|(name, number)| Some((name.to_owned(), number.parse().ok()?)));
    pair.ok_or("expected NAME=NUMBER")
}

pub fn run(args: &Args, connect: &Connect) -> Result<(), Error> {
    let mut job = args.flags.load(&args.file, &read(&args.file)?)?;
    job.metadata.namespace = connect.namespace_for(&job)?;
    let text = match args.output {
        Format::Yaml => jobspec::manifest(&job)?,
        Format::Json => Format::Json.encode(&job)?,
    };
    output::write(text.as_bytes())
}

impl Flags {
    /// Translates one job file, and prints the findings on standard error.
    pub fn load(&self, path: &Path, bytes: &[u8]) -> Result<Job, Error> {
        let file = |path: &PathBuf| Ok(File { name: name_of(path), bytes: read(path)? });
        let environment =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let beside = path.parent().filter(|parent| !parent.as_os_str().is_empty()).map(Path::to_owned);
        let input = Input {
            file: File { name: name_of(path), bytes: bytes.to_vec() },
            directories: env::current_dir().into_iter().chain(beside).collect(),
            variables: Variables {
                environment: environment.collect(),
                files: self.var_files.iter().map(file).collect::<Result<_, Error>>()?,
                arguments: self.vars.clone(),
            },
        };
        let imported = job::import(&input, &self.options());
        show(&imported.findings);
        imported.job.ok_or_else(|| Error::new(refusal_summary(&name_of(path), &imported.findings)))
    }

    fn options(&self) -> Options {
        Options {
            mhz_per_core: self.mhz_per_core,
            images: self.images.iter().cloned().collect(),
            host_volumes: self.host_volumes.iter().cloned().collect(),
            shared_paths: self.shared_dirs.iter().map(|path| path.display().to_string()).collect(),
            ids: self.ids.iter().cloned().collect(),
            node_pool: self.node_pool.clone(),
            claims: self.claims.iter().cloned().collect(),
            shared_volumes: self.shared_volumes.iter().cloned().collect(),
            waivers: self.waivers.iter().cloned().collect(),
            check: job::check_spec,
        }
    }
}

/// A finding escapes the user's text by itself.
fn show(findings: &[Finding]) {
    let colour = output::has_colour(&io::stderr());
    for finding in findings {
        let _ = writeln!(io::stderr(), "{}\n", finding.render(colour));
    }
}

fn refusal_summary(file: &str, findings: &[Finding]) -> String {
    let refusals: Vec<_> = findings.iter().filter(|finding| finding.is_refusal()).collect();
    let waivers: Option<std::collections::BTreeSet<_>> =
        refusals.iter().map(|finding| finding.waiver).collect();
    let way_out =
        waivers.map(|names| format!("; to go on regardless: --waive {}", Vec::from_iter(names).join(",")));
    let errors =
        if refusals.len() == 1 { "the error".to_owned() } else { format!("the {} errors", refusals.len()) };
    format!("{file} was not imported, for {errors} above{}", way_out.unwrap_or_default())
}
