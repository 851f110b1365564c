//! A job as text that a person edits. It is read as a server must read it: with no files and no environment.

use std::path::Path;

use drover_jobspec::{File, Finding, Input, Options, Variables};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    Error, FileError, LAST_APPLIED, Manifest, Source, Submission, check_spec, import, is_nomad_file, names,
    raw::RawJob, translate, validate,
};
use crate::Session;

const JOB_FILE: &str = "job";

pub struct Draft {
    /// Absent exactly when a remark is a refusal.
    pub manifest: Option<Manifest>,
    pub remarks: Vec<Remark>,
}

#[derive(Debug, PartialEq)]
pub struct Remark {
    pub is_refusal: bool,
    /// In the job's own text.
    pub line: Option<usize>,
    pub message: String,
}

impl Remark {
    fn refusal(message: String) -> Self {
        Self { is_refusal: true, line: None, message }
    }

    fn of_finding(finding: &Finding) -> Self {
        let words = format!("{} ({})", finding.message, finding.advice);
        let (line, message) = match &finding.span {
            Some(span) if span.file() == JOB_FILE => (Some(span.line()), words),
            Some(span) => (None, format!("{}, line {}: {words}", span.file(), span.line())),
            None => (None, words),
        };
        Self { is_refusal: finding.is_refusal(), line, message }
    }

    fn of_error(FileError { line, message }: FileError) -> Self {
        Self { is_refusal: true, line: line.and_then(|line| line.try_into().ok()), message }
    }
}

/// Reads one manifest or one Nomad job. It goes to `namespace`, unless it names its own.
pub fn draft(source: &Source, namespace: &str) -> Draft {
    let mut remarks = Vec::new();
    let read = if source.source.trim().is_empty() {
        Err(vec![Remark::refusal("there is no job in the text".to_owned())])
    } else if is_nomad_file(Path::new(JOB_FILE), source.source.as_bytes()) {
        of_nomad_job(source, namespace, &mut remarks)
    } else {
        of_manifest(source, namespace)
    };
    let manifest = read.map_err(|refusals| remarks.splice(0..0, refusals).for_each(drop)).ok();
    Draft { manifest, remarks }
}

fn of_manifest(source: &Source, namespace: &str) -> Result<Manifest, Vec<Remark>> {
    let refuse = |why: &str| vec![Remark::refusal(why.to_owned())];
    if !source.variables.trim().is_empty() || source.variable_flags.iter().flatten().next().is_some() {
        return Err(refuse("variables are for Nomad job files, and change no manifest"));
    }
    let all = validate(source.source.as_bytes());
    let all = all.map_err(|errors| Vec::from_iter(errors.into_iter().map(Remark::of_error)))?;
    let [mut manifest] =
        all.try_into().map_err(|_| refuse("give one Job here; `drover job run` takes several"))?;
    if manifest.job().metadata.namespace.is_none() {
        manifest.set_namespace(namespace);
    }
    Ok(manifest)
}

/// The text gives the findings their lines. The Job is made from the JSON, as for `nomad job run`, so that a change
/// of tools replaces no pod.
fn of_nomad_job(
    source: &Source,
    namespace: &str,
    warnings: &mut Vec<Remark>,
) -> Result<Manifest, Vec<Remark>> {
    let file = |name: &str, text: &str| File { name: name.to_owned(), bytes: text.into() };
    let flags = source.variable_flags.iter().flatten();
    let variables = Variables {
        files: Vec::from_iter((!source.variables.is_empty()).then(|| file("variables", &source.variables))),
        arguments: flags.map(|(name, value)| format!("{name}={value}")).collect(),
        ..Variables::default()
    };
    let input = Input { file: file(JOB_FILE, &source.source), directories: Vec::new(), variables };
    let imported = import(&input, &Options::new(check_spec));
    let remarks = |findings: &[Finding]| Vec::from_iter(findings.iter().map(Remark::of_finding));
    let (refusals, others) = remarks(&imported.findings).into_iter().partition(|remark| remark.is_refusal);
    *warnings = others;
    let named = imported.job.ok_or(refusals)?.namespace();
    let job = drover_jobspec::parse(&input).map_err(|findings| remarks(&findings))?;
    let translated = translate(&job, named.as_deref().unwrap_or(namespace));
    let mut manifest =
        translated.map_err(|errors| Vec::from_iter(errors.into_iter().map(Remark::refusal)))?.manifest;
    let format = if source.source.trim_start().starts_with('{') { "json" } else { "hcl2" }.to_owned();
    manifest.submission =
        Some(Submission { job: job.canonical(), source: Some(Source { format, ..source.clone() }) });
    Ok(manifest)
}

/// The text from which [`draft`] makes the Job as it is: what was submitted, or else a manifest.
pub async fn source(session: &Session, name: &str) -> Result<Source, Error> {
    let (job, namespace) = (names::get(session, name).await?, session.namespace());
    let text =
        |source: String, format: &str| Source { source, format: format.to_owned(), ..Source::default() };
    if let Some(Submission { job, source }) = Submission::of(&job) {
        return Ok(source.unwrap_or_else(|| text(format!("{:#}\n", json!({"Job": job})), "json")));
    }
    let Some(raw) = RawJob::find(session, namespace, &job.name_any()).await? else {
        return Err(session.not_found::<drover_api::Job>(namespace, name).await.into());
    };
    // Only the last file's labels and annotations are the file's to keep or to drop.
    let last: Value =
        raw.annotation(LAST_APPLIED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let mut metadata = json!({"name": job.name_any(), "namespace": namespace});
    for map in ["labels", "annotations"] {
        if last["metadata"][map].as_object().is_some_and(|entries| !entries.is_empty()) {
            metadata[map] = last["metadata"][map].clone();
        }
    }
    let manifest = json!({"apiVersion": raw.0["apiVersion"], "kind": "Job", "metadata": metadata, "spec": raw.0["spec"]});
    Ok(text(serde_saphyr::to_string(&manifest).unwrap_or_else(|_| format!("{manifest:#}")), "yaml"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Draft {
        draft(&Source { source: text.to_owned(), ..Source::default() }, "chosen")
    }

    fn job(setting: &str) -> String {
        format!(
            "job \"web\" {{\n  {setting}\n  task \"app\" {{\n    driver = \"docker\"\n    config {{ image = \"a:1\" }}\n  }}\n}}\n"
        )
    }

    #[test]
    fn a_job_goes_to_its_own_namespace_or_else_to_the_chosen_one() {
        for (setting, namespace) in [("", "chosen"), ("namespace = \"own\"", "own")] {
            assert_eq!(read(&job(setting)).manifest.unwrap().namespace(), namespace);
        }
    }

    #[test]
    fn a_refusal_has_its_line_and_no_file_can_be_read() {
        let manifest = "apiVersion: drover.dev/v1alpha1\ncolour: red\nkind: Job\n".to_owned();
        for text in [job("colour = 1"), job("meta { a = file(\"/etc/hostname\") }"), manifest] {
            let Draft { manifest, remarks } = read(&text);
            assert!(manifest.is_none(), "{text}");
            assert!(remarks.iter().any(|remark| remark.is_refusal && remark.line == Some(2)), "{remarks:?}");
        }
        assert_eq!(read(" \n").remarks, [Remark::refusal("there is no job in the text".to_owned())]);
    }
}
