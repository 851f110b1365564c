//! Job files in, Jobs and findings out.

mod confinement;
mod files;
mod groups;
mod hosts;
mod names;
mod secrets;
mod services;
mod tasks;
mod vault;
mod volumes;

use serde_json::Value;

use crate as jobspec;
use crate::{File, Finding, Input, Options};

struct Translation {
    /// Null after a refusal.
    spec: Value,
    findings: Vec<Finding>,
}

/// What the command line gives without any flag.
fn defaults() -> Options {
    Options::new(|spec| drover_core::spec::ParsedSpec::new(spec.clone()).map(drop))
}

/// Every file that imports must give the same Job by way of Nomad's API, which parses it to JSON first.
fn import(text: &str, options: &Options) -> Translation {
    let input = Input { file: File { name: "a.hcl".into(), bytes: text.into() }, ..Input::default() };
    let imported = jobspec::import(&input, options);
    if let Some(job) = &imported.job {
        let bytes = serde_json::to_vec(&jobspec::parse(&input).unwrap()).unwrap();
        let again = jobspec::import(
            &Input { file: File { name: "a.json".into(), bytes }, ..Input::default() },
            options,
        );
        // JSON has the static ports before the others.
        let json = |job: &drover_api::Job| {
            let mut spec = job.spec.clone();
            spec.groups.iter_mut().for_each(|group| group.ports.sort_by_key(|port| port.name.to_string()));
            serde_json::to_value(spec).unwrap()
        };
        assert_eq!(again.job.as_ref().map(json), Some(json(job)), "{:?}\n{text}", again.findings);
    }
    Translation {
        spec: serde_json::to_value(imported.job.map(|job| job.spec)).unwrap(),
        findings: imported.findings,
    }
}

/// A job `web` with a group `app` and a Docker task `main`, and more lines in each. A `;` ends a line.
fn text(job: &str, group: &str, task: &str, config: &str) -> String {
    let task =
        format!("task \"main\" {{;driver = \"docker\";{task};config {{;image = \"app:1\";{config};}};}}");
    format!("job \"web\" {{;{job};group \"app\" {{;{group};{task};}};}};").replace(';', "\n")
}

fn job(job: &str, group: &str) -> Translation {
    import(&text(job, group, "", ""), &defaults())
}

fn task(group: &str, task: &str, config: &str) -> Translation {
    import(&text("", group, task, config), &defaults())
}

/// A task of a driver that runs a program of the node's.
fn process(driver: &str, group: &str, task: &str, config: &str) -> Translation {
    let text = text("", group, task, config).replace("docker", driver);
    let program = if driver == "java" { "class = \"App\"" } else { "command = \"/bin/app\"" };
    import(&text.replace("image = \"app:1\"", program), &defaults())
}

/// Another task for the group.
fn other(name: &str, lines: &str, config: &str) -> String {
    format!("task \"{name}\" {{;driver = \"docker\";{lines};config {{;image = \"other:1\";{config};}};}};")
}

impl Translation {
    /// `path` is a JSON pointer, which may start from the first `group`, its `pod` or its `main` container.
    #[track_caller]
    fn has(&self, path: &str, yaml: &str) -> &Self {
        assert!(!self.spec.is_null(), "{:#?}", self.findings);
        let path = path.replacen("main", "pod/containers/0", 1).replacen("pod", "group/template/spec", 1);
        let pointer = format!("/{}", path.replacen("group/", "groups/0/", 1));
        let expected: Value = serde_saphyr::from_str(yaml).unwrap();
        assert_eq!(self.spec.pointer(&pointer).unwrap_or(&Value::Null), &expected, "{pointer}");
        self
    }

    /// The variables of `main`, but for those that every task has.
    #[track_caller]
    fn has_variables(&self, yaml: &str) -> &Self {
        let is_own = |variable: &&Value| {
            !["_DIR", "_LIMIT"].iter().any(|end| variable["name"].as_str().unwrap().ends_with(end))
        };
        let all = self.spec.pointer("/groups/0/template/spec/containers/0/env").unwrap().as_array().unwrap();
        let own: Vec<_> = all.iter().filter(is_own).cloned().collect();
        assert_eq!(own, serde_saphyr::from_str::<Vec<Value>>(yaml).unwrap());
        self
    }

    #[track_caller]
    fn says(&self, is_refusal: bool, words: &str, source: &str) -> &Self {
        let is_expected = |finding: &Finding| {
            let line = finding.span.as_ref().unwrap().first_line().concat();
            finding.is_refusal() == is_refusal
                && finding.message.contains(words)
                && line.contains(source)
                && !finding.advice.is_empty()
        };
        assert!(self.findings.iter().any(is_expected), "{words:?} at {source:?} in {:#?}", self.findings);
        assert_eq!(self.spec.is_null(), is_refusal, "{:#?}", self.findings);
        self
    }

    #[track_caller]
    fn warns(&self, words: &str, source: &str) -> &Self {
        self.says(false, words, source)
    }

    #[track_caller]
    fn refuses(&self, words: &str, source: &str) -> &Self {
        self.says(true, words, source)
    }
}

#[test]
fn defaults_are_not_spelt_out_however_the_file_spells_them() {
    let spelt = job(
        "type = \"service\";region = \"global\";priority = 50;datacenters = [\"*\"];update {;max_parallel = 1;stagger = \"30s\";}",
        "count = 1;restart {;attempts = 2;interval = \"30m\";delay = \"15s\";mode = \"fail\";};reschedule {;unlimited = true;}",
    );
    spelt.has(
        "groups",
        "[{name: app, update: {order: StopFirst}, template: {spec: {
            automountServiceAccountToken: false, securityContext: {seccompProfile: {type: RuntimeDefault}},
            enableServiceLinks: false, terminationGracePeriodSeconds: 5,
            volumes: [{name: main-local, emptyDir: {}}, {name: main-secrets, emptyDir: {medium: Memory}},
                      {name: alloc, emptyDir: {}}],
            containers: [
            {name: main, image: 'app:1', securityContext: {capabilities: {drop: [NET_RAW]}},
             env: [{name: NOMAD_CPU_LIMIT, value: '100'}, {name: NOMAD_MEMORY_LIMIT, value: '300'},
                   {name: NOMAD_TASK_DIR, value: /local}, {name: NOMAD_SECRETS_DIR, value: /secrets},
                   {name: NOMAD_ALLOC_DIR, value: /alloc}],
             volumeMounts: [{name: main-local, mountPath: /local}, {name: main-secrets, mountPath: /secrets},
                            {name: alloc, mountPath: /alloc}, {name: alloc, mountPath: /alloc/data, subPath: data},
                            {name: alloc, mountPath: /alloc/tmp, subPath: tmp}],
             resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}],
             resources: {requests: {cpu: 50m, memory: 300Mi}, limits: {memory: 300Mi}}}]}}}]",
    );
    assert_eq!((spelt.spec, spelt.findings), (job("", "").spec, Vec::new()));
}

#[test]
fn an_unknown_key_is_refused_in_every_block() {
    let fixture = include_str!("../../../../../tests/scenarios/importing/fixtures/shop.nomad.hcl");
    // Maps take any key, and these blocks are dealt with whole.
    let open = ["meta {", "header {", "port_map {", "auth {"];
    let lines: Vec<_> = fixture.lines().collect();
    let blocks =
        lines.iter().enumerate().filter(|(_, line)| line.ends_with('{') && !open.contains(&line.trim()));
    for (position, _) in blocks {
        let text = [&lines[..=position], &["novelty = 1"], &lines[position + 1..]].concat().join("\n");
        import(&text, &defaults()).refuses("`novelty` is not known", "novelty = 1");
    }
}

#[test]
fn an_odd_value_in_any_place_gives_a_result_or_a_refusal() {
    let fixture = include_str!("../../../../../tests/scenarios/importing/fixtures/shop.nomad.hcl");
    let values = [
        "\"\"",
        "-1",
        "99999999999999999999",
        "[[]]",
        "{}",
        r#""é:${NOMAD_DC}/..//$$""#,
        r#"["/", ":", "é"]"#,
    ];
    let lines: Vec<_> = fixture.lines().collect();
    let settings =
        lines.iter().enumerate().filter_map(|(position, line)| Some((position, line.split_once(" = ")?.0)));
    for ((position, key), value) in settings.zip(values.iter().cycle()) {
        let changed = format!("{key} = {value}");
        let text = [&lines[..position], &[changed.as_str()], &lines[position + 1..]].concat();
        let outcome = import(&text.join("\n"), &defaults());
        assert_eq!(outcome.spec.is_null(), outcome.findings.iter().any(Finding::is_refusal));
        assert!(outcome.findings.iter().all(|finding| finding.span.is_some()), "{key} = {value}");
    }
}

#[test]
fn what_would_change_what_runs_is_refused_until_it_is_waived_by_name() {
    let plugin = r#"template {;destination = "local/a";data = "{{ plugin \"x\" }}";}"#;
    for (waiver, text) in [
        ("template", text("", "", plugin, "")),
        ("connect", text("", "service {;port = 80;connect {;sidecar_service {};};}", "", "")),
        ("csi_plugin", text("", "", "csi_plugin {}", "")),
        ("user", text("", "", "", "group_add = [\"postgres\"]")),
        ("identity", text("", "", "identity {;name = \"aws\";file = true;}", "")),
        ("alloc-logs", text("", "", "", "args = [\"/alloc/logs/a.stdout.0\"]")),
        ("nomad-agent", text("", "", "env {;NOMAD_ADDR = \"http://localhost:4646\";}", "")),
        ("devices", text("", "", "", "devices = [{ host_path = \"/dev/dri\" }]")),
        ("artifact", text("", "", "artifact {;source = \"s3::https://example.test/a\";}", "")),
        ("driver", text("", "task \"vm\" {;driver = \"qemu\";}", "", "")),
    ] {
        let waiving =
            |name: &str| import(&text, &Options { waivers: [name.to_owned()].into(), ..defaults() });
        let refused = waiving("another");
        assert!(refused.spec.is_null() && refused.findings.last().unwrap().waiver == Some(waiver), "{text}");
        waiving(waiver).warns("waived, so", "").has("pod/containers/1", "null").has("group/files", "null");
    }
}

#[test]
fn what_would_give_another_result_is_refused_by_name() {
    let once = other("charge", "restart {;attempts = 0;}", "");
    for (waiver, text) in [
        ("health_check", text("update {;health_check = \"manual\";}", "", "", "")),
        ("consul", text("", "consul {;namespace = \"billing\";}", "", "")),
        ("canary_meta", text("", "service {;port = 80;canary_meta {;a = 1;};}", "", "")),
        ("restart", text("type = \"batch\"", &once, "", "")),
        ("pid_mode", text("", &other("peer", "", ""), "", "pid_mode = \"host\"")),
        ("shared-network", text("", &other("peer", "", ""), "", "network_mode = \"host\"")),
    ] {
        let refused = import(&text, &defaults());
        assert!(refused.spec.is_null() && refused.findings.last().unwrap().waiver == Some(waiver), "{text}");
        import(&text, &Options { waivers: [waiver.to_owned()].into(), ..defaults() }).warns("waived, so", "");
    }
}

#[test]
fn the_limits_of_the_definition_and_of_the_controller_are_refusals() {
    let tags = "service {;port = 80;tags = [for n in range(65) : \"t${n}\"];}";
    job("", tags).refuses("services[0].tags must have at most 64 items", "group \"app\"");
    job("meta {;a-b = 1;a_b = 2;}", "").refuses("the same NOMAD_META_", "job \"web\"");
    job("", "count = 10001").refuses("from 0 to 10000", "count");
}

#[test]
fn the_guide_shows_what_the_example_becomes() {
    let bytes = include_bytes!("../../../../../examples/greeter.nomad.hcl").to_vec();
    let input = Input { file: File { name: "a.hcl".into(), bytes }, ..Input::default() };
    let imported = jobspec::import(&input, &defaults());
    assert_eq!(imported.findings, []);
    let manifest = jobspec::manifest(&imported.job.unwrap()).unwrap();
    let guide = include_str!("../../../../../docs/migrating.md");
    let shown = guide.split("```yaml\n").nth(1).unwrap().split("# ...").next().unwrap().trim_end();
    assert!(manifest.starts_with(shown), "{manifest}");
}

#[test]
fn a_job_can_state_its_waivers() {
    let calling = "env {;NOMAD_ADDR = \"http://localhost:4646\";}";
    for (meta, is_taken) in [("", false), ("meta {;drover_waive = \"artifact, nomad-agent\";}", true)] {
        assert_eq!(!import(&text(meta, "", calling, ""), &defaults()).spec.is_null(), is_taken);
    }
}
