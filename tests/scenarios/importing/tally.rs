//! Imports every job file of a folder, and has a real API server judge the Jobs and their pods.
//!
//! `make jobspecs DIR=...` sets `DROVER_JOBSPECS`. Without it, the folder is that of the fixtures.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use drover::api::{Job, labels};
use drover_lab::{Lab, NodeSpec, Tools, eventually};
use kube::ResourceExt;
use regex::Regex;
use serde_json::{Value, json};

use super::{FIXTURES, comparison::Comparison};
use crate::{
    commands::Ran,
    harness::{Cluster, DROVER, PATIENCE},
};

const DRIVERS: [&str; 6] = ["docker", "podman", "containerd-driver", "exec", "raw_exec", "java"];
const ELIGIBLE: &str = "eligible";

fn job_files(directory: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            job_files(&path, found)?;
        } else if path
            .extension()
            .is_some_and(|extension| ["hcl", "nomad", "job", "json"].iter().any(|end| extension == *end))
        {
            found.push(path);
        }
    }
    Ok(())
}

/// By Nomad's reading alone, so that the importer has no say in what it is measured against.
fn class(nomad: Option<&Value>) -> &'static str {
    let Some(job) = nomad else { return "Nomad does not parse it" };
    let text = job.to_string();
    let has = |pattern: &str| Regex::new(pattern).unwrap().is_match(&text);
    let drivers = Regex::new(r#""Driver":"([^"]*)""#).unwrap();
    if has(r"\[\[-? *[.$][A-Za-z_]") || job["Datacenters"].to_string().contains("${") {
        "needs outer templating"
    } else if has(r#""(Connect|CSIPluginConfig)":\{"#) {
        "needs Connect or a CSI plugin"
    } else if has(r#""Driver":"""#) {
        // `nomad job validate` refuses it.
        "has a task with no driver"
    } else if drivers.captures_iter(&text).any(|found| !DRIVERS.contains(&&found[1])) {
        "has another driver"
    } else {
        ELIGIBLE
    }
}

/// Runs a program in the file's directory, where `file()` looks.
async fn run(cluster: &Cluster, program: &Path, args: &[&str], file: &Path) -> Ran {
    let mut command = cluster.command(program);
    command.args(args).arg(file).current_dir(file.parent().unwrap());
    // `-output` needs no server, and must find none.
    command.env("NOMAD_ADDR", format!("http://{}", cluster.free_address())).env("CHECKPOINT_DISABLE", "1");
    Ran::of(command, "").await
}

/// Has the API server accept the manifest as it is, and then a pod of each group.
async fn admit(cluster: &Cluster, manifest: &str, job: &Job, serial: usize) -> Result<()> {
    let namespace = job.namespace().unwrap_or_else(|| "default".to_owned());
    cluster.apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace:?}}}}}")).await?;
    let apply = ["apply", "--dry-run=server", "-o", "json", "-f", "-"];
    let stored: Job = serde_json::from_str(&cluster.kubectl_with_stdin(&apply, manifest).await?)?;
    ensure!(stored.spec == job.spec, "kubectl reads the YAML as another Job than the JSON is");

    // The same pods, without what would make them wait: a time, a dispatch, a node, its network or a claim.
    let (name, mut spec) = (format!("trial-{serial}"), stored.spec);
    (spec.periodic, spec.parameterized, spec.suspend, spec.count) = (None, None, false, None);
    spec.constraints.clear();
    let mut needs = String::new();
    for group in &mut spec.groups {
        (group.count, group.constraints) = (None, Vec::new());
        for port in &mut group.ports {
            port.host_network = None;
        }
        let volumes: BTreeMap<_, _> =
            group.host_volumes.iter().map(|volume| (&volume.source, json!({"path": "/srv"}))).collect();
        let patch = json!({"spec": {"rawExec": true, "hostVolumes": volumes}}).to_string();
        for node in cluster.nodes() {
            cluster.kubectl(&["patch", "dnode", node.name(), "--type=merge", "-p", &patch]).await?;
        }
        let pod = &group.template.spec;
        for claim in pod.volumes.iter().flatten().flat_map(|volume| &volume.persistent_volume_claim) {
            needs += &format!(
                "---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {:?}}}, \
                 spec: {{accessModes: [ReadWriteMany], resources: {{requests: {{storage: 1Mi}}}}}}}}\n",
                claim.claim_name
            );
        }
        if let Some(class) = &pod.runtime_class_name {
            needs += &format!(
                "---\n{{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {{name: {class:?}}}, handler: any}}\n"
            );
        }
    }
    let groups = spec.groups.len();
    cluster.apply(&format!("{needs}---\n{}", serde_json::to_string(&Job::new(&name, spec))?)).await?;
    let refusal = eventually("each group has a pod, or a refusal", PATIENCE, async || {
        let made: BTreeSet<_> =
            cluster.pods(&name).await.iter().map(|pod| pod.labels()[labels::GROUP].clone()).collect();
        if made.len() == groups {
            return Ok(None);
        }
        let stalled = cluster.condition(&name, "Stalled").await?;
        ensure!(stalled.status == "True", "{}: {}", stalled.reason, stalled.message);
        Ok(Some(stalled.message))
    })
    .await;
    // Their host ports are needed again.
    cluster.ctl(&format!("delete djob/{name}")).await;
    cluster.ctl(&format!("delete pods --force --selector {}", labels::JOB)).await;
    refusal.map_or(Ok(()), |message| Err(anyhow::anyhow!(message)))
}

#[derive(Default)]
struct Row {
    files: usize,
    plain: usize,
    waived: usize,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_folder_of_job_files_imports_as_nomad_reads_it_and_the_api_server_accepts_the_pods() -> Result<()> {
    let folder = fs::canonicalize(env::var_os("DROVER_JOBSPECS").unwrap_or_else(|| FIXTURES.into()))?;
    let mut files = Vec::new();
    job_files(&folder, &mut files)?;
    files.sort();
    ensure!(!files.is_empty(), "{} has no .hcl, .nomad, .job or .json file", folder.display());
    let large = |name| {
        let node = NodeSpec::new(name).allocatable("cpu", "1024").allocatable("memory", "16Ti");
        node.allocatable("nvidia.com/gpu", "64").allocatable("amd.com/gpu", "64")
    };
    let cluster =
        Cluster::start(Lab::simulated(0).node(large("n1")).node(large("n2")).node(large("n3"))).await;
    // Simulated nodes run nothing, so nothing is pulled or called.
    let vault = format!("--vault-address=http://{}", cluster.free_address());
    let reports = cluster.free_address();
    let (listen, url) = (format!("--task-listen={reports}"), format!("--task-url=http://{reports}"));
    let _leader = cluster.leader("a", &["--task-image=example.test/drover:1", &vault, &listen, &url]).await;
    let (nomad, drover) = (Tools::consumer("nomad").await?, Path::new(DROVER));

    let (mut rows, mut faults) = (BTreeMap::<_, Row>::new(), Vec::new());
    let (mut compared, mut announced) = (0, 0);
    for (serial, file) in files.iter().enumerate() {
        let name = file.strip_prefix(&folder)?.display();
        let form: &[_] =
            if file.extension().is_some_and(|extension| extension == "json") { &["-json"] } else { &[] };
        let reading = run(&cluster, &nomad, &[&["job", "run", "-output"], form].concat(), file).await;
        let reading =
            serde_json::from_str::<Value>(&reading.stdout).ok().map(|mut output| output["Job"].take());
        let class = class(reading.as_ref());
        let row = rows.entry(class).or_default();
        row.files += 1;

        let first = run(&cluster, drover, &["job", "import"], file).await;
        let errors: Vec<_> = first.stderr.lines().filter(|line| line.starts_with("error")).collect();
        if first.code != Some(0)
            && (first.code != Some(1) || errors.is_empty() || !first.stderr.contains("--> "))
        {
            faults.push(format!("{name}: no precise refusal from {first}"));
        }
        let waivers: Vec<_> =
            errors.iter().filter_map(|line| Some(line.strip_prefix("error[")?.split_once(']')?.0)).collect();
        let mut args = vec!["job", "import"];
        args.extend(waivers.iter().flat_map(|waiver| ["--waive", waiver]));
        let yaml = run(&cluster, drover, &args, file).await;
        let outcome = match (first.code, yaml.code) {
            (Some(0), _) => "imported",
            (_, Some(0)) => "imported with --waive",
            _ => "refused",
        };
        println!(
            "{name}: {class}: {outcome}{}",
            errors.first().map(|error| format!("\n    {error}")).unwrap_or_default()
        );
        if yaml.code != Some(0) {
            continue;
        }
        *if first.code == Some(0) { &mut row.plain } else { &mut row.waived } += 1;
        let json = run(&cluster, drover, &[&args[..], &["-o", "json"]].concat(), file).await.stdout;
        if let Err(error) = admit(&cluster, &yaml.stdout, &serde_json::from_str(&json)?, serial).await {
            faults.push(format!("{name}: {error:#}"));
        }
        if let Some(reading) = reading.filter(|_| first.code == Some(0)) {
            let comparison = Comparison::of(&reading, &serde_json::from_str(&json)?, &first.stderr);
            comparison
                .announced
                .iter()
                .for_each(|what| println!("    differs from Nomad, with a warning: {what}"));
            faults
                .extend(comparison.silent.iter().map(|what| format!("{name}: differs from Nomad in {what}")));
            (compared, announced) = (compared + comparison.compared, announced + comparison.announced.len());
        }
    }

    println!("\n{:<38}{:>6}{:>10}{:>12}{:>9}", "class", "files", "imported", "waived", "refused");
    for (class, Row { files, plain, waived }) in &rows {
        println!("{class:<38}{files:>6}{plain:>10}{waived:>12}{:>9}", files - plain - waived);
    }
    println!(
        "{compared} values compared with Nomad's: {announced} differ with a warning; {} faults",
        faults.len()
    );
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    let eligible = rows.remove(ELIGIBLE).unwrap_or_default();
    ensure!(eligible.plain * 10 >= eligible.files * 9, "under 90% of the eligible files import with no flag");
    Ok(())
}
