//! A Job as its file gives it, checked as far as that can be done without a cluster.

use std::collections::BTreeSet;

use drover_api::{Job, JobSpec};
use drover_core::spec::ParsedSpec;
use drover_jobspec::{
    decode_text,
    schema::{self, FieldError},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{Error, Objection, Submission, display_name, outline::Outline};
use crate::session;

const API_VERSION: &str = "drover.dev/v1alpha1";
/// The keys and values in one file: some 20,000 Jobs. It bounds what aliases can expand to.
const MOST_NODES: usize = 4_000_000;
const TOP: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
/// The metadata that a file can set.
const METADATA: [&str; 7] =
    ["name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
/// What `kubectl get -o yaml` adds to that. Like the status, it is the cluster's to say.
const SERVER_METADATA: [&str; 5] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

#[derive(Clone, Debug)]
pub struct Manifest {
    pub(super) job: Job,
    /// As it was written. The typed form respells durations and leaves defaults out, which a GitOps tool
    /// with the same file would take for drift.
    pub(super) json: Value,
    /// It was translated from a Nomad job file, so its Kubernetes name is not the user's choice.
    pub(super) is_import: bool,
    /// What to keep beside it, if it has come through Nomad's API.
    pub submission: Option<Submission>,
}

/// Something wrong in a file.
#[derive(Debug)]
pub struct FileError {
    pub line: Option<u64>,
    pub message: String,
}

/// Checks and returns every Job in a stream of YAML documents, or else returns every mistake.
pub fn validate(bytes: &[u8]) -> Result<Vec<Manifest>, Vec<FileError>> {
    let whole = |line, message| vec![FileError { line, message }];
    let text = decode_text(bytes).map_err(|error| whole(None, error.to_string()))?;
    let text = &json_as_yaml(&text).unwrap_or(text);
    let options = || {
        serde_saphyr::options! {
            // kubectl reads `mode: 0644` as octal.
            legacy_octal_numbers: true,
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_documents: MOST_NODES,
                max_nodes: MOST_NODES,
                max_events: 4 * MOST_NODES,
            },
        }
    };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options())
        .map_err(|error| whole(error.location().map(|location| location.line()), error.to_string()))?;
    let outlines: Vec<Outline> =
        serde_saphyr::from_multiple_with_options(text, options()).unwrap_or_default();

    let (mut manifests, mut problems) = (Vec::new(), Vec::new());
    for (position, document) in documents.into_iter().enumerate() {
        if document.is_null() {
            continue;
        }
        match Manifest::check(document) {
            Ok(manifest) => manifests.push(manifest),
            Err(errors) => {
                problems.extend(errors.iter().map(|error| FileError::new(error, outlines.get(position))))
            }
        }
    }
    if !problems.is_empty() {
        problems.sort_by_key(|problem| problem.line);
        return Err(problems);
    }
    if manifests.is_empty() {
        return Err(whole(None, "it holds no Job".to_owned()));
    }
    Ok(manifests)
}

/// Checks a Job that [`import`](super::import()) has made.
pub fn validate_imported(job: &Job) -> Result<Manifest, Vec<FileError>> {
    match Manifest::check(json!(job)) {
        Ok(manifest) => Ok(Manifest { is_import: true, ..manifest }),
        Err(errors) => Err(errors.iter().map(|error| FileError::new(error, None)).collect()),
    }
}

/// Refuses a Job that is given twice. The manifests must have been given their namespaces.
pub fn check_unique(manifests: &[Manifest]) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    for manifest in manifests.iter().filter(|manifest| manifest.job.metadata.name.is_some()) {
        let name = if manifest.is_import { display_name(&manifest.job) } else { manifest.name().to_owned() };
        if !seen.insert((manifest.namespace(), name.clone())) {
            return Err(Error::rejected(&name, Objection::GivenTwice));
        }
    }
    Ok(())
}

impl Manifest {
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Puts the same Job, with other names in it, in the place of what was written.
    pub(super) fn replace(&mut self, job: Job) {
        self.json = json!(job);
        self.job = job;
    }

    /// Its name, or what its name will start with.
    pub fn name(&self) -> &str {
        self.job.metadata.name.as_deref().or(self.job.metadata.generate_name.as_deref()).unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.job.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn set_namespace(&mut self, namespace: &str) {
        self.job.metadata.namespace = Some(namespace.to_owned());
        self.json["metadata"]["namespace"] = namespace.into();
    }

    fn check(document: Value) -> Result<Self, Vec<FieldError>> {
        if document["kind"] != "Job" || document["apiVersion"] != API_VERSION {
            let problem = match (document["kind"].as_str(), document["apiVersion"].as_str()) {
                (Some(kind), Some(version)) => {
                    format!(
                        "this is a {kind} of {version}, not a Job of {API_VERSION}; apply it with kubectl"
                    )
                }
                _ => format!("a manifest starts with `apiVersion: {API_VERSION}` and `kind: Job`"),
            };
            return Err(vec![FieldError::new("kind", problem)]);
        }
        let mut errors = unknown_fields(&document, "", &TOP);
        errors.extend(check_metadata(&document["metadata"]));
        errors.extend(schema::check(&document["spec"]));
        if !errors.is_empty() {
            return Err(errors);
        }
        let mut json = json!({ "apiVersion": API_VERSION, "kind": "Job", "spec": document["spec"] });
        for field in METADATA {
            json["metadata"][field] = document["metadata"][field].clone();
        }
        drop_nulls(&mut json);
        let metadata = Deserialize::deserialize(&json["metadata"])
            .map_err(|error| vec![FieldError::new("metadata", error)])?;
        let spec =
            JobSpec::deserialize(&json["spec"]).map_err(|error| vec![FieldError::new("spec", error)])?;
        if spec.groups.is_empty() && spec.dispatch.is_none() {
            return Err(vec![FieldError::new("spec.groups", "is required")]);
        }
        let parsed =
            ParsedSpec::new(spec).map_err(|error| vec![FieldError::new(&error.field, &error.problem)])?;
        Ok(Self {
            job: Job { metadata, spec: parsed.spec, status: None },
            json,
            is_import: false,
            submission: None,
        })
    }
}

impl FileError {
    fn new(error: &FieldError, outline: Option<&Outline>) -> Self {
        let FieldError { field, problem } = error;
        Self { line: outline.and_then(|outline| outline.line(field)), message: format!("{field}: {problem}") }
    }
}

/// If the text is JSON, the same with escapes for the characters that only JSON lets stand in a string.
fn json_as_yaml(text: &str) -> Option<String> {
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let mut yaml = String::with_capacity(text.len());
    for character in text.chars() {
        if matches!(character, '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            yaml += &format!("\\u{:04x}", u32::from(character));
        } else {
            yaml.push(character);
        }
    }
    Some(yaml)
}

fn unknown_fields(map: &Value, prefix: &str, known: &[&str]) -> Vec<FieldError> {
    let keys = map.as_object().into_iter().flat_map(|map| map.keys());
    let names = keys.filter(|name| !known.contains(&name.as_str()));
    names.map(|name| FieldError::new(&format!("{prefix}{name}"), schema::unknown(name, known))).collect()
}

fn check_metadata(metadata: &Value) -> Vec<FieldError> {
    let mut errors = unknown_fields(metadata, "metadata.", &[&METADATA[..], &SERVER_METADATA].concat());
    if metadata["name"].is_null() && metadata["generateName"].is_null() {
        errors.push(FieldError::new("metadata.name", "is required"));
    }
    let is_name =
        |name: &str| session::is_name(name) && name == name.to_lowercase() && !name.ends_with(['-', '.']);
    for field in ["name", "namespace"] {
        if !metadata[field].is_null() && !metadata[field].as_str().is_some_and(is_name) {
            let rule = "must be lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
            errors.push(FieldError::new(&format!("metadata.{field}"), rule));
        }
    }
    for map in ["labels", "annotations"] {
        let bare = metadata[map].as_object().into_iter().flatten().filter(|(_, value)| !value.is_string());
        errors.extend(bare.map(|(key, _)| {
            FieldError::new(&format!("metadata.{map}.{key}"), "must be text: put it in quotes")
        }));
    }
    errors
}

/// To the API server a field that is null is absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WEB: &str = "\
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: web
spec:
  groups:
    - name: app
      count: 2
      update: {minHealthyTime: 90s}
      files: [{name: f, template: x, path: /f, mode: 0644}]
      ports:
      template:
        spec:
          containers:
            - name: main
              resources: {requests: {cpu: 1}}
";

    fn problems(text: &str) -> Vec<String> {
        let problems = validate(text.as_bytes()).unwrap_err();
        problems.iter().map(|problem| format!("{}: {}", problem.line.unwrap_or(0), problem.message)).collect()
    }

    #[test]
    fn documents_are_read_as_kubectl_reads_them_and_kept_as_written() {
        let text = format!("\u{feff}---\n{WEB}---\n# nothing\n---\n{}", WEB.replace("web", "db"))
            .replace('\n', "\r\n");
        let manifests = validate(text.as_bytes()).unwrap();
        assert_eq!(manifests.iter().map(Manifest::name).collect::<Vec<_>>(), ["web", "db"]);
        let group = &manifests[0].json["spec"]["groups"][0];
        assert_eq!(
            (&group["update"]["minHealthyTime"], &group["files"][0]["mode"]),
            (&json!("90s"), &json!(0o644))
        );
    }

    #[test]
    fn no_part_of_a_stream_is_passed_over() {
        let many = vec![WEB; 1100].join("---\n");
        assert_eq!(validate(many.as_bytes()).unwrap().len(), 1100);
        let utf16: Vec<u8> = format!("\u{feff}{WEB}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(validate(&utf16).unwrap()[0].name(), "web");
        for hidden in ["\0", "...\n"] {
            assert!(!problems(&format!("{WEB}{hidden}    - name: [db\n")).is_empty(), "{hidden:?}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_in_json_is_read_as_it_was_written(text in "(?s)(.|[\\x00-\\xff\u{2028}\u{feff}\u{ffff}]){0,20}") {
            let mut job = json!(drover_testkit::job("web", 1, "{}"));
            job["metadata"]["annotations"] = json!({ "note": text });
            let read = validate(job.to_string().as_bytes()).unwrap();
            proptest::prop_assert_eq!(&read[0].json["metadata"]["annotations"]["note"], &json!(text));
        }
    }

    #[test]
    fn a_mistake_gets_its_field_and_its_line() {
        let group = "spec.groups[0]";
        let container = "spec.groups[0].template.spec.containers";
        for (right, wrong, said) in [
            ("count: 2", "cuont: 2", format!("8: {group}.cuont: unknown field; did you mean count?")),
            ("count: 2", "count: -1", format!("8: {group}.count: must be at least 0")),
            ("count: 2", "count: two", format!("8: {group}.count: must be a whole number")),
            ("90s", "soon", format!("9: {group}.update.minHealthyTime: must be a duration such as")),
            ("template: x", "template: '{{ end }}'", format!("10: {group}.files[0].template: ")),
            (
                "path: /f",
                "path: /f, onChange: No_",
                format!("10: {group}.files[0].onChange: must be one of Restart"),
            ),
            ("name: main", "image: x", format!("15: {container}[0].name: is required")),
            (
                "name: main",
                "name: a\n            - name: a",
                format!("16: {container}[1].name: a is used twice"),
            ),
            (
                "cpu: 1",
                "cpu: 0.5",
                format!("16: {container}[0].resources.requests.cpu: must be a whole number, or"),
            ),
            ("name: web", "name: Web", "4: metadata.name: must be lower-case".to_owned()),
            ("kind: Job", "kind: Secret", "2: kind: this is a Secret".to_owned()),
            ("count: 2", "count: 2\n      count: 3", "9: ".to_owned()),
        ] {
            let problems = problems(&WEB.replace(right, wrong));
            assert!(problems.len() == 1 && problems[0].starts_with(&said), "{wrong}: {problems:?}");
        }
    }

    #[test]
    fn a_job_is_given_once_in_each_namespace() {
        let mut manifests = validate([WEB, WEB].join("---\n").as_bytes()).unwrap();
        assert_eq!(check_unique(&manifests).unwrap_err().to_string(), "job web is given twice");
        manifests[0].set_namespace("shop");
        assert!(check_unique(&manifests).is_ok());
    }

    #[test]
    fn lines_count_from_the_start_of_the_stream() {
        let text = format!("{WEB}---\n---\n{}", WEB.replace("count: 2", "count: 10001"));
        assert_eq!(problems(&text), ["26: spec.groups[0].count: must be at most 10000"]);
    }

    #[test]
    fn what_is_no_manifest_is_refused() {
        for text in [
            "",
            "# nothing",
            "7",
            "[]",
            "a: [",
            &"[".repeat(100_000),
            &WEB.replace("metadata:", "metadata: 1\nx:"),
        ] {
            assert!(!problems(text).is_empty());
        }
        assert!(validate(b"a: \xff").is_err());
    }

    #[test]
    fn every_job_among_the_examples_passes() {
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|extension| extension == "yaml") {
                let problems = validate(&std::fs::read(&path).unwrap()).err().unwrap_or_default();
                assert!(
                    problems.iter().all(|problem| problem.message.starts_with("kind: this is a")),
                    "{path:?}: {problems:?}"
                );
            }
        }
    }
}
