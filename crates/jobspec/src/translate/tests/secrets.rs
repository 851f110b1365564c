//! No finding prints a secret, and no credential is copied to the Job.

use super::{defaults, task, text};
use crate as jobspec;
use crate::{File, Input, Variables};

const SECRET: &str = "hunter2";

/// The Job and every finding, in each form that is printed. There must be a finding.
#[track_caller]
fn printed(text: &str, variables: Variables) -> String {
    let input = Input { file: File { name: "a".into(), bytes: text.into() }, variables, ..Input::default() };
    let imported = jobspec::import(&input, &defaults());
    assert!(!imported.findings.is_empty(), "{text}");
    let mut printed = serde_json::to_string(&imported.job).unwrap();
    for finding in &imported.findings {
        printed += &finding.render(false);
        printed += &serde_json::to_string(finding).unwrap();
    }
    printed
}

#[test]
fn no_finding_prints_a_value_from_its_line() {
    let template = |data: &str| format!("template {{;destination = \"local/a\";data = {data};}}");
    for text in [
        text("vault_token = \"hunter2\";consul_token = \"hunter2\"", "", "", ""),
        text("", "", "", r#"auth = { username = "ci", password = "hunter2" }"#),
        text("", "", "", r#"auth = { password = "a\",hunter2=${join("", ["b,hunter2=c"])}" }"#),
        text("priority = 70 # the password is hunter2", "", "", ""),
        text("", "", "", r#"volumes = ["/a:/a:password=hunter2"]"#),
        text("", "", r#"artifact {;source = "https://a.test/f?jwt=hunter2&hunter2";headers {;X-Pwd = "hunter2";};}"#, ""),
        text("novelty = \"hunter2\"", "", "", ""),
        text("", "", "env {;A = hunter2!;}", ""),
        text("", "", "env {;A = \"hunter2;}", ""),
        text("", "", "env {;A = \"hunter2\" + 1;}", ""),
        text("", "", "env {;A = file(\"a\", \"hunter2\");}", ""),
        text("", "", "env {;A = yamldecode(\"{hunter2: 1, hunter2: 2}\");}", ""),
        text("", "", r#"env {;A = "[[ or .password \"hunter2\" ]]";}"#, ""),
        text("", "", "", "work_dir = \"/hunter2/${NOMAD_DC}\""),
        text("", "", &template("<<E;hunter2 = {{ range partitions }}{{ end }};E"), ""),
        r#"{"ID": "a", "VaultToken": "hunter2", "Priority": 70, "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t",
            "Driver": "docker", "Config": {"image": "a", "auth": [{"password": "${,hunter2:1"}]}}]}]}"#
            .replace('\n', ""),
        r#"{"ID": "a", "SecretID": "hunter2",, }"#.to_owned(),
    ] {
        let printed = printed(&text, Variables::default());
        assert!(!printed.contains(SECRET), "{printed}");
    }
}

#[test]
fn no_finding_prints_the_value_of_a_variable() {
    let text = format!("variable \"pin\" {{\ntype = number\n}}\n{}", text("", "", "", ""));
    for line in ["pin = \"hunter2\"", "other = \"hunter2\"", "hunter2", "hunter2==", "{\"pin\": hunter2}"] {
        let files = vec![File { name: "vars".into(), bytes: line.into() }];
        let printed = printed(&text, Variables { files, ..Variables::default() });
        assert!(!printed.contains(SECRET), "{printed}");
    }
    for argument in ["pin=hunter2", "pin:hunter2"] {
        let printed = printed(&text, Variables { arguments: vec![argument.into()], ..Variables::default() });
        assert!(!printed.contains(SECRET), "{printed}");
    }
}

#[test]
fn a_variable_cannot_claim_to_be_sensitive() {
    let text = format!("variable \"a\" {{\ndefault = 1\nsensitive = true\n}}\n{}", text("", "", "", ""));
    super::import(&text, &defaults()).refuses("`sensitive` would protect nothing", "sensitive");
}

#[test]
fn an_artifacts_credentials_are_read_from_a_secret() {
    let downloading = |lines: &str| {
        let artifact = format!("artifact {{;{lines};}}");
        assert!(!printed(&text("", "", &artifact, ""), Variables::default()).contains(SECRET), "{lines}");
        task("", &artifact, "")
    };
    for (lines, key, field, value) in [
        (
            r#"source = "https://ci:hunter2@a.test/f""#,
            "a.test",
            "url",
            "https://$(DROVER_CREDENTIAL_1)@a.test/f",
        ),
        (
            r#"source = "https://a.test/f?v=1&token=hunter2""#,
            "a.test_token",
            "url",
            "https://a.test/f?v=1&token=$(DROVER_CREDENTIAL_1)",
        ),
        (
            r#"source = "https://a.test/f";headers {;Authorization = "Bearer hunter2";}"#,
            "a.test_Authorization",
            "headers/Authorization",
            "$(DROVER_CREDENTIAL_1)",
        ),
    ] {
        let credentials = format!("[{{variable: DROVER_CREDENTIAL_1, secret: web-artifacts, key: {key}}}]");
        downloading(lines)
            .has("group/tasks/0/artifacts/0/credentials", &credentials)
            .has(&format!("group/tasks/0/artifacts/0/{field}"), value)
            .has_variables("[]");
    }
    downloading(r#"source = "git::https://hunter2@a.test/r.git""#)
        .has("group/tasks/0/artifacts/0/url", "'https://$(DROVER_CREDENTIAL_1)@a.test/r.git'")
        .has("group/tasks/0/artifacts/0/credentials/0/key", "a.test");
}

#[test]
fn findings_advise_secrets_for_keys_and_sharing_for_another_jobs_variable() {
    let reading = |call: &str| {
        task("", &format!("template {{;destination = \"local/a\";data = <<E;{{{{ {call} }}}};E;}}"), "")
    };
    let keys = reading("key \"shop/db/password\"");
    keys.warns("`key` reads a Secret for each path: shop/db", "key");
    assert!(keys.findings[0].advice.contains("drover.dev/files=keys"));
    reading("nomadVar \"nomad/jobs/web-2/app\"").warns("belongs to the job web-2", "nomadVar");
    reading("nomadVar \"tls@common\"").warns("the namespace common shares it", "nomadVar");
    assert_eq!(reading("nomadVar \"nomad/jobs/web/app\"").findings.len(), 1);
}
