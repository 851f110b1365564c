//! A Job as its file gives it, checked as far as that can be done without a cluster.

use std::fmt;

use drover_api::{Job, JobSpec};
use drover_core::spec::ParsedSpec;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    outline::Outline,
    schema::{self, Fault},
};
use crate::cli::session;

const API_VERSION: &str = "drover.dev/v1alpha1";
/// The keys and values in one file: some 20,000 Jobs. It bounds what aliases can expand to.
const MOST_NODES: usize = 4_000_000;
const TOP: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
/// The metadata that a file can set.
const METADATA: [&str; 7] =
    ["name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
/// What `kubectl get -o yaml` adds to that. Like the status, it is the cluster's to say.
const STAMPS: [&str; 5] = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

#[derive(Clone, Debug)]
pub struct Manifest {
    pub job: Job,
    /// As it was written. The typed form respells durations and leaves defaults out, which a GitOps tool
    /// with the same file would take for drift.
    pub json: Value,
    /// It was translated from a Nomad job file, so its Kubernetes name is not the user's choice.
    pub is_import: bool,
}

/// Something wrong in a file.
#[derive(Debug)]
pub struct Problem {
    pub line: Option<u64>,
    pub message: String,
}

impl Manifest {
    /// Every Job in a stream of YAML documents.
    pub fn parse(bytes: &[u8]) -> Result<Vec<Self>, Vec<Problem>> {
        let whole = |line, message| vec![Problem { line, message }];
        // A byte order mark picks the encoding, as for kubectl: PowerShell writes UTF-16.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        // The YAML parser would take a NUL for the end of the input.
        let is_stray =
            |character| character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER);
        if let Some(position) = text.split('\n').position(|line| line.contains(is_stray)) {
            return Err(whole(Some(position as u64 + 1), "it is not text; save it as UTF-8".to_owned()));
        }
        let text = &json_as_yaml(&text).unwrap_or(text.into_owned());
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
            .map_err(|error| whole(error.location().map(|it| it.line()), error.to_string()))?;
        let outlines: Vec<Outline> =
            serde_saphyr::from_multiple_with_options(text, options()).unwrap_or_default();

        let (mut manifests, mut problems) = (Vec::new(), Vec::new());
        for (position, document) in documents.into_iter().enumerate().filter(|(_, it)| !it.is_null()) {
            match Self::check(document) {
                Ok(manifest) => manifests.push(manifest),
                Err(faults) => {
                    problems.extend(faults.iter().map(|it| Problem::new(it, outlines.get(position))))
                }
            }
        }
        problems.sort_by_key(|problem| problem.line);
        match (problems.is_empty(), manifests.is_empty()) {
            (true, true) => Err(whole(None, "it holds no Job".to_owned())),
            (true, false) => Ok(manifests),
            (false, _) => Err(problems),
        }
    }

    /// A Job that was translated from another form.
    pub fn of(job: &Job) -> Result<Self, Vec<Problem>> {
        match Self::check(json!(job)) {
            Ok(manifest) => Ok(Self { is_import: true, ..manifest }),
            Err(faults) => Err(faults.iter().map(|fault| Problem::new(fault, None)).collect()),
        }
    }

    /// Puts the same Job, with other names in it, in the place of what was written.
    pub fn replace(&mut self, job: Job) {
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

    fn check(document: Value) -> Result<Self, Vec<Fault>> {
        if document["kind"] != "Job" || document["apiVersion"] != API_VERSION {
            let problem = match (document["kind"].as_str(), document["apiVersion"].as_str()) {
                (Some(kind), Some(version)) => {
                    format!(
                        "this is a {kind} of {version}, not a Job of {API_VERSION}; apply it with kubectl"
                    )
                }
                _ => format!("a manifest starts with `apiVersion: {API_VERSION}` and `kind: Job`"),
            };
            return Err(vec![fault("kind", problem)]);
        }
        let mut faults = strays(&document, "", &TOP);
        faults.extend(check_metadata(&document["metadata"]));
        faults.extend(schema::check(&document["spec"]));
        if !faults.is_empty() {
            return Err(faults);
        }
        let mut json = json!({ "apiVersion": API_VERSION, "kind": "Job", "spec": document["spec"] });
        for field in METADATA {
            json["metadata"][field] = document["metadata"][field].clone();
        }
        drop_nulls(&mut json);
        let metadata =
            Deserialize::deserialize(&json["metadata"]).map_err(|error| vec![fault("metadata", error)])?;
        let spec = JobSpec::deserialize(&json["spec"]).map_err(|error| vec![fault("spec", error)])?;
        if spec.groups.is_empty() && spec.dispatch.is_none() {
            return Err(vec![fault("spec.groups", "is required")]);
        }
        let parsed = ParsedSpec::new(spec).map_err(|error| vec![fault(&error.field, &error.problem)])?;
        Ok(Self { job: Job { metadata, spec: parsed.spec, status: None }, json, is_import: false })
    }
}

impl Problem {
    fn new(Fault { field, problem }: &Fault, outline: Option<&Outline>) -> Self {
        Self { line: outline.and_then(|it| it.line(field)), message: format!("{field}: {problem}") }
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

fn fault(field: &str, problem: impl fmt::Display) -> Fault {
    Fault { field: field.to_owned(), problem: problem.to_string() }
}

fn strays(map: &Value, prefix: &str, known: &[&str]) -> Vec<Fault> {
    let names =
        map.as_object().into_iter().flat_map(|it| it.keys()).filter(|it| !known.contains(&it.as_str()));
    names.map(|name| fault(&format!("{prefix}{name}"), schema::unknown(name, known))).collect()
}

fn check_metadata(metadata: &Value) -> Vec<Fault> {
    let mut faults = strays(metadata, "metadata.", &[&METADATA[..], &STAMPS].concat());
    if metadata["name"].is_null() && metadata["generateName"].is_null() {
        faults.push(fault("metadata.name", "is required"));
    }
    let is_name = |it: &str| session::is_name(it) && it == it.to_lowercase() && !it.ends_with(['-', '.']);
    for field in ["name", "namespace"] {
        if !metadata[field].is_null() && !metadata[field].as_str().is_some_and(is_name) {
            let rule = "must be lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
            faults.push(fault(&format!("metadata.{field}"), rule));
        }
    }
    for map in ["labels", "annotations"] {
        let bare = metadata[map].as_object().into_iter().flatten().filter(|(_, value)| !value.is_string());
        faults.extend(
            bare.map(|(key, _)| fault(&format!("metadata.{map}.{key}"), "must be text: put it in quotes")),
        );
    }
    faults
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
        let problems = Manifest::parse(text.as_bytes()).unwrap_err();
        problems.iter().map(|it| format!("{}: {}", it.line.unwrap_or(0), it.message)).collect()
    }

    #[test]
    fn documents_are_read_as_kubectl_reads_them_and_kept_as_written() {
        let text = format!("\u{feff}---\n{WEB}---\n# nothing\n---\n{}", WEB.replace("web", "db"))
            .replace('\n', "\r\n");
        let manifests = Manifest::parse(text.as_bytes()).unwrap();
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
        assert_eq!(Manifest::parse(many.as_bytes()).unwrap().len(), 1100);
        let utf16: Vec<u8> = format!("\u{feff}{WEB}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(Manifest::parse(&utf16).unwrap()[0].name(), "web");
        for hidden in ["\0", "...\n"] {
            assert!(!problems(&format!("{WEB}{hidden}    - name: [db\n")).is_empty(), "{hidden:?}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_in_json_is_read_as_it_was_written(text in "(?s)(.|[\\x00-\\xff\u{2028}\u{feff}\u{ffff}]){0,20}") {
            let mut job = json!(drover_testkit::job("web", 1, "{}"));
            job["metadata"]["annotations"] = json!({ "note": text });
            let read = Manifest::parse(job.to_string().as_bytes()).unwrap();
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
        assert!(Manifest::parse(b"a: \xff").is_err());
    }

    #[test]
    fn every_job_among_the_examples_passes() {
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|it| it == "yaml") {
                let problems = Manifest::parse(&std::fs::read(&path).unwrap()).err().unwrap_or_default();
                assert!(
                    problems.iter().all(|it| it.message.starts_with("kind: this is a")),
                    "{path:?}: {problems:?}"
                );
            }
        }
    }
}
