//! Two of Nomad's names never become one, and a stored Job keeps those that it has.

use drover_api::Job;

use super::{defaults, import, job, other, task, text};
use crate as jobspec;
use crate::{File, Input, fallback_name, keep_claims, keep_names, rename};

fn imported(text: &str) -> Job {
    let input = Input { file: File { name: "a.hcl".into(), bytes: text.into() }, ..Input::default() };
    let imported = jobspec::import(&input, &defaults());
    imported.job.unwrap_or_else(|| panic!("{:#?}", imported.findings))
}

fn with_volumes(id: &str, sources: &[&str]) -> Job {
    with_volumes_of("csi", id, sources)
}

fn with_volumes_of(type_: &str, id: &str, sources: &[&str]) -> Job {
    let mut volumes = String::new();
    for (position, source) in sources.iter().enumerate() {
        volumes.push_str(&format!("volume \"v{position}\" {{;type = \"{type_}\";source = \"{source}\";}};"));
    }
    imported(&text("", &volumes, "", "").replace("\"web\"", &format!("{id:?}")))
}

fn claims(job: &Job) -> Vec<&str> {
    let volumes = job.spec.groups[0].template.spec.volumes.iter().flatten();
    volumes.filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str())).collect()
}

/// The Job as it is stored by a release that records no names.
fn unrecorded(mut job: Job) -> Job {
    job.spec.nomad_name = None;
    job
}

#[test]
fn a_job_records_its_id_and_has_a_fallback_name_of_its_own() {
    let [underscore, dash] = ["my_app", "my-app"].map(|id| with_volumes(id, &[]));
    assert_eq!(underscore.metadata.name, dash.metadata.name);
    assert_eq!(underscore.spec.nomad_name.as_deref(), Some("my_app"));
    assert_eq!(dash.spec.nomad_name.as_deref(), Some("my-app"));
    assert_ne!(fallback_name("my_app"), fallback_name("my-app"));
    assert!(fallback_name("my-app").starts_with("my-app-"));
}

#[test]
fn a_renamed_job_keeps_its_id_for_its_tasks_and_gets_its_own_pull_secret() {
    let mut job = imported(&text("", "", "env {;WHO = \"${NOMAD_JOB_ID}\";}", "auth {;password = \"p\";}"));
    assert!(rename(&mut job, "web-2")[0].contains("web-2-registry"));
    let pod = &job.spec.groups[0].template.spec;
    assert_eq!(pod.image_pull_secrets.as_ref().unwrap()[0].name, "web-2-registry");
    let first = &pod.containers[0].env.as_ref().unwrap()[0];
    assert_eq!((first.name.as_str(), first.value.as_deref()), ("NOMAD_JOB_ID", Some("web")));
}

#[test]
fn volumes_whose_names_differ_get_different_claims() {
    let names = ["pg-data", "pg_data", "PG-data", "pg-data[0]", "pg-data-0", "pg.data"];
    let jobs = names.map(|source| with_volumes("db", &[source]));
    let distinct: std::collections::BTreeSet<_> = jobs.iter().flat_map(claims).collect();
    assert_eq!(distinct.len(), names.len());
    assert_eq!(claims(&jobs[0]), ["pg-data"]);
}

#[test]
fn a_stored_job_keeps_the_claim_that_holds_its_data_on_every_later_run() {
    let mut stored = unrecorded(with_volumes("db", &["pg-data"]));
    for _ in 0..2 {
        let mut fresh = with_volumes("db", &["pg_data", "new_data"]);
        let notes = keep_names(&mut fresh, &[stored]).unwrap();
        assert!(matches!(claims(&fresh)[..], ["pg-data", new] if new.starts_with("new-data-")));
        assert!(matches!(&notes[..], [note] if note.contains("keeps the PersistentVolumeClaim pg-data")));
        stored = fresh;
    }
    let stored = [stored];

    let mut same_volume = with_volumes("backup", &["pg_data"]);
    keep_names(&mut same_volume, &stored).unwrap();
    assert_eq!(claims(&same_volume), ["pg-data"]);

    let refusal = keep_names(&mut with_volumes("other", &["pg-data"]), &stored).unwrap_err();
    assert!(refusal.contains("the volume \"pg_data\" of job db"), "{refusal}");
    let refusal = keep_names(&mut with_volumes("db", &["pg_data", "pg-data"]), &stored).unwrap_err();
    assert!(refusal.contains("of the same job"), "{refusal}");
}

#[test]
fn a_job_that_changes_to_a_volume_of_a_like_name_does_not_stay_on_the_old_one() {
    let mut fresh = with_volumes("db", &["pg_data"]);
    assert_eq!(keep_names(&mut fresh, &[with_volumes("db", &["pg-data"])]), Ok(Vec::new()));
    assert_ne!(claims(&fresh), ["pg-data"]);
}

#[test]
fn services_stay_apart_and_a_stored_one_keeps_its_name() {
    let with = |lines: &str| imported(&text("", &format!("service {{;port = 80;{lines};}}"), "", ""));
    let name = |job: &Job| job.spec.groups[0].services[0].name.clone();
    // Consul itself does not tell names apart by their case.
    assert_eq!(name(&with("name = \"My-Api\"")), "my-api");
    assert_ne!(name(&with("name = \"My-Api\";provider = \"nomad\"")), "my-api");
    let mut fresh = with("name = \"my_api\"");
    assert_ne!(name(&fresh), "my-api");
    keep_names(&mut fresh, &[unrecorded(with("name = \"my-api\""))]).unwrap();
    assert_eq!(name(&fresh), "my-api");
}

#[test]
fn a_namespace_is_kept_as_written_or_refused() {
    let namespace = |text: &str| imported(text).metadata.namespace;
    assert_eq!(namespace(&text("", "", "", "")), None);
    assert_eq!(namespace(&text("namespace = \"default\"", "", "", "")).as_deref(), Some("default"));
    let json = r#"{"ID": "a", "Namespace": "default", "TaskGroups": [{"Name": "g", "Tasks": [
        {"Name": "t", "Driver": "docker", "Config": {"image": "a"}}]}]}"#;
    assert_eq!(namespace(json).as_deref(), Some("default"));
    job("namespace = \"team_a\"", "").refuses("cannot be named \"team_a\"", "namespace");
}

#[test]
fn names_within_a_job_are_not_merged_and_do_not_depend_on_their_order() {
    let group = |name: &str| format!("group \"{name}\" {{;{}}};", other("t", "", ""));
    let groups = text(&(group("a_b") + &group("a-b")), "", "", "");
    import(&groups, &defaults()).refuses("another group is named a-b", "\"a-b\"");

    let long = |end: &str| other(&("a".repeat(60) + end), "", "args = [\"/local/x\"]");
    let pod = &job("", &(long("1") + &long("2"))).spec["groups"][0]["template"]["spec"];
    let local = |position: usize| &pod["containers"][position]["volumeMounts"][0];
    assert_eq!(local(0)["mountPath"], "/local");
    assert_ne!(local(0)["name"], local(1)["name"]);

    task("", "", r#"args = ["${meta.a-b}", "${meta.a_b}"]"#).refuses("the same variable", "task");
}

#[test]
fn a_template_looks_a_service_up_under_the_name_that_it_gets() {
    let lines = "service {;name = \"My_Api\";port = 80;};template {;destination = \"local/a\";\
                 data = <<E;service \"A\" {{ service \"V1.My_Api@DC\" }};E;}";
    let job = imported(&text("", "", lines, ""));
    let group = &job.spec.groups[0];
    assert_eq!(group.files[0].template, "service \"A\" {{ service \"V1.My_Api@DC\" }}\n");
    assert!(group.files[0].consul_lookups, "it is found in any case");
    assert_eq!(group.services[0].name, drover_template::spelling::exact("my_api"));
}

#[test]
fn a_host_volume_whose_data_is_in_a_claim_stays_there_and_one_on_the_nodes_does_too() {
    let fresh = || with_volumes_of("host", "db", &["pg-data"]);
    let claim = ["pg-data".to_owned()];
    for (stored, existing, is_claim) in [
        (vec![with_volumes("db", &["pg-data"])], &[][..], true),
        (vec![], &claim, true),
        (vec![fresh()], &claim, false),
        (vec![], &[], false),
    ] {
        let mut job = fresh();
        keep_claims(&mut job, &stored, &existing.iter().cloned().collect());
        assert_eq!(
            (claims(&job) == ["pg-data"], job.spec.groups[0].host_volumes.is_empty()),
            (is_claim, is_claim)
        );
    }
}
