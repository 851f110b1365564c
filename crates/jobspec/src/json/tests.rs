use serde_json::{Map, Value as Json, json};

use super::*;
use crate::input::{self, File, Input};

/// A body without its spans. Blocks are listed under their kind and labels.
pub fn outline(body: &Body) -> Json {
    let mut entries = entries(&body.attributes);
    for block in &body.blocks {
        let header = [std::slice::from_ref(&block.kind), &block.labels].concat().join(" ");
        entries.entry(header).or_insert(json!([])).as_array_mut().unwrap().push(outline(&block.body));
    }
    entries.into()
}

fn entries(attributes: &[Attribute]) -> Map<String, Json> {
    attributes.iter().map(|attribute| (attribute.name.clone(), plain(&attribute.value))).collect()
}

fn plain(value: &Value) -> Json {
    match &value.data {
        Data::Null => Json::Null,
        Data::Bool(bool) => json!(bool),
        Data::Number(Number::Whole(whole)) => json!(whole),
        Data::Number(Number::Real(real)) => json!(real),
        Data::Text(text) => json!(text.as_str()),
        Data::List(items) => items.iter().map(plain).collect(),
        Data::Object(attributes) => entries(attributes).into(),
    }
}

fn read(text: &str) -> Evaluated {
    input::evaluate(&Input { file: File { name: "job".into(), bytes: text.into() }, ..Input::default() })
}

#[track_caller]
fn job(text: &str) -> Json {
    let evaluated = read(text);
    assert_eq!(evaluated.findings, []);
    outline(&evaluated.job.unwrap().body)
}

#[test]
fn a_stored_job_is_the_file_that_it_came_from() {
    let stored = include_str!("web.json");
    assert_eq!(job(stored), job(include_str!("web.hcl")));
    assert_eq!(job(&serde_json::from_str::<Json>(stored).unwrap()["Job"].to_string()), job(stored));
}

#[test]
fn a_default_is_left_out_only_where_it_would_be_inherited() {
    let written = json!({
        "id": "a", "Stop": true, "type": "batch", "Update": {"MaxParallel": 2, "Canary": null},
        "Constraints": [{"LTarget": "${attr.consul.version}", "Operand": "is_set"}],
        "TaskGroups": [{
            "Name": "g", "Update": {"MaxParallel": 1}, "RestartPolicy": {"Attempts": 2, "Interval": 86_400_000_000_000u64},
            "Tasks": [{"Name": "t", "Vault": {}, "Env": {"a.b": ""}, "Resources": {"CPU": 100}, "KillTimeout": 0}],
        }],
    });
    let expected = json!({
        "stop": true, "type": "batch", "update": [{"max_parallel": 2}],
        "constraint": [{"attribute": "${attr.consul.version}", "operator": "is_set"}],
        "group g": [{
            "update": [{"max_parallel": 1}], "restart": [{"attempts": 2}],
            "task t": [{"vault": [{}], "env": [{"a.b": ""}], "kill_timeout": "0s"}],
        }],
    });
    assert_eq!(job(&written.to_string()), expected);
}

#[test]
fn the_order_of_keys_makes_no_difference() {
    let order = |keys: [&str; 2]| {
        let body = read(&format!("{{\"ID\": \"a\", {}}}", keys.join(","))).job.unwrap().body;
        let names = |block: &Block| block.body.attributes.iter().map(|a| a.name.clone()).collect::<Vec<_>>();
        body.blocks.iter().flat_map(names).collect::<Vec<_>>()
    };
    let periodic = r#""Periodic": {"Spec": "@daily"}"#;
    assert_eq!(order([r#""Meta": {"b": 1, "a": 2}"#, periodic]), ["cron", "a", "b"]);
    assert_eq!(order([periodic, r#""Meta": {"a": 2, "b": 1}"#]), ["cron", "a", "b"]);
}

#[test]
fn what_is_wrong_or_unknown_gets_its_line() {
    for (entry, is_refusal, words) in [
        (r#""Priorty": 70"#, true, "\"Priorty\" is not a key"),
        (r#""Novelty": false"#, false, "\"Novelty\" is not a key"),
        (r#""ParentID": "nightly""#, true, "one run of"),
        (r#""id": "b""#, true, "set twice"),
        (r#""Meta": {"a": 1, "a": 2}"#, true, "set twice"),
        (r#""TaskGroups": [3]"#, true, "expected an object"),
        (r#""Type": batch"#, true, "syntax error"),
        (r#""Priority": [[ .priority ]]"#, true, "placeholder"),
        (r#""Region": "[[ .region ]]""#, true, "placeholder"),
        (&format!("\"Meta\": {}{}", "[".repeat(9000), "]".repeat(9000)), true, "nested more than"),
    ] {
        let evaluated = read(&format!("\u{feff}{{\"ID\": \"é\", \"Later\": null,\r\n{entry}\r\n}}"));
        let [finding] = &evaluated.findings[..] else { panic!("{words}: {:?}", evaluated.findings) };
        assert!(finding.message.contains(words), "{finding:?}");
        assert_eq!(
            (finding.span.as_ref().unwrap().line(), evaluated.job.is_none()),
            (2, is_refusal),
            "{words}"
        );
    }
    assert!(read(r#"{"kind": "Pod"}"#).findings[0].message.contains("not a Nomad job"));
}
