use super::*;

#[test]
fn services_list_passing_instances_unless_asked() {
    for (call, ports) in [
        (r#"nomadService "web""#, "8001 8002 "),
        (r#"nomadService "v1.2.web""#, "8001 "),
        (r#"nomadService "nothing""#, ""),
        (r#"nomadService 0 "k" "web""#, ""),
        (r#"service "edge.web""#, "8001 8002 "),
        (r#"service "web|any""#, "8001 8002 8003 "),
        (r#"service "web" "critical,warning""#, "8003 "),
        (r#"service "db@dc2""#, "8004 "),
        (r#"service "db@dc1""#, ""),
    ] {
        assert_renders(&[(&["{{ range ", call, " }}{{ .Port }} {{ end }}"].concat(), ports)]);
    }
}

#[test]
fn instances_have_the_fields_of_nomad_and_of_consul() {
    assert_renders(&[
        (
            r#"{{ range nomadService "db" }}{{ println .ID .Name .Address .Datacenter .JobID .AllocID }}{{ end }}"#,
            "shop.db-4 db 10.0.0.4 dc2 store alloc-4\n",
        ),
        (
            r#"{{ range service "db" }}{{ .Node }} {{ .Status }} {{ .ServiceMeta.zone }}{{ .ServiceMeta.x }}{{ end }}"#,
            "n1 passing a",
        ),
        ("{{ range nomadServices }}{{ .Name }}{{ .Tags }}{{ end }}", "db[]web[edge v1.2]"),
        (r#"{{ range services "@dc2" }}{{ .Name }}{{ end }}"#, "db"),
        (
            r#"{{ range $tag, $all := service "web" | byTag }}{{ $tag }}:{{ len $all }} {{ end }}"#,
            "edge:2 v1.2:1 ",
        ),
    ]);
}

#[test]
fn losing_an_instance_moves_only_those_who_had_chosen_it() {
    let chosen = |key: u16, first: u16| {
        let text = format!(r#"{{{{ range nomadService 1 "{key}" "web" }}}}{{{{ .Port }}}}{{{{ end }}}}"#);
        let catalog = |_: &Query| Answer::Entries((first..5).map(|index| entry("web", index, &[])).collect());
        settle(&parse(&text).unwrap(), catalog).0.result.unwrap()
    };
    assert_eq!((0..60).map(|key| chosen(key, 0)).collect::<BTreeSet<_>>().len(), 5);
    assert!((0..60).all(|key| chosen(key, 0) == "8000" || chosen(key, 0) == chosen(key, 1)));
}

#[test]
fn the_items_of_a_variable_are_reached_in_every_usual_way() {
    for (body, content) in [
        (r#"{{ .user }} {{ .user.Value }} {{ .user.Key }} {{ index . "user" }}"#, "app app user app"),
        (r#"{{ .user | toUpper }} {{ .user | toJSON }} {{ eq .user "app" }}"#, r#"APP "app" true"#),
        ("{{ range $k, $v := . }}{{ $k }}={{ $v }} {{ end }}", "pass=zq7xj user=app "),
        (
            "{{ .Keys }}{{ .Values }}{{ range .Tuples }}{{ .K }}{{ len .V }}{{ end }}",
            "[pass user][zq7xj app]pass5user3",
        ),
        ("{{ .Metadata.Path }} {{ .Parent.Items | toJSON }}", r#"jobs/db {"pass":"zq7xj","user":"app"}"#),
        (r#"{{ if .port }}set{{ end }}{{ or .port.Value 5432 }}"#, "5432"),
    ] {
        assert_renders(&[(&[r#"{{ with nomadVar "jobs/db" }}"#, body, "{{ end }}"].concat(), content)]);
    }
}

#[test]
fn keys_and_the_environment_have_defaults_and_tests() {
    assert_renders(&[
        (r#"{{ env "PORT" }}|{{ env "X" }}|{{ envOrDefault "X" "d" }}"#, "80||d"),
        (
            r#"{{ key "/app/web/backend" }} {{ keyOrDefault "a/b" "d" }} {{ keyOrDefault "app/web/blank" "d" }}"#,
            "db d d",
        ),
        (r#"{{ keyExists "app/web/blank" }} {{ keyExists "app/web/x" }}"#, "true false"),
        (r#"{{ nomadVarExists "jobs/db" }} {{ nomadVarExists "x" }}"#, "true false"),
        (r#"{{ range ls "app/web" }}{{ .Key }}={{ .Value }};{{ end }}"#, "backend=db;blank=;"),
    ]);
}

#[test]
fn what_is_missing_is_named() {
    assert_fails(&[
        (
            r#"{{ nomadVar "jobs/db" | len }}{{ nomadVar (print "jobs/" (env "PORT")) }}"#,
            r#"no variable at "jobs/80""#,
        ),
        (r#"{{ (nomadVar "jobs/db").port }}"#, r#"the variable at "jobs/db" has no item "port""#),
        (r#"{{ (nomadVar "jobs/db").port | toJSON }}"#, r#"has no item "port""#),
        (r#"{{ key "app/web/x" }}"#, r#"no key "app/web/x""#),
        (r#"{{ key "app/web/backend@dc2" }}"#, "drop the @"),
        (r#"{{ mustEnv "X" }}"#, r#""X" is not set"#),
        (r#"{{ safeLs "x" }}"#, r#"no key in "x""#),
        (r#"{{ nomadVarExists "locked" }}"#, "no access to Secrets"),
        (r#"{{ nomadVar "a@prod" }}"#, r#"no variable at "a@prod""#),
        (r#"{{ range service "web" }}{{ .Checks }}{{ end }}"#, "no field .Checks"),
    ]);
}

#[test]
fn a_pass_goes_on_past_what_is_unanswered_and_guesses_nothing() {
    let text = r#"{{ divide (env "PORT" | parseInt) 1 }}{{ (nomadVar "jobs/db").user }}
        {{ if keyExists "app/web/backend" }}{{ key "app/web/backend" | service | len }}{{ else }}{{ env "NO" }}{{ end }}
        {{ define "t" }}{{ env "PORT" }}{{ end }}{{ executeTemplate "t" | env }}"#;
    let template = parse(text).unwrap();
    let first = template.render(&Facts::new());
    let asked = [Query::Env("PORT".into()), Query::Variable("jobs/db".into()), Query::Keys("app/web".into())];
    assert_eq!(first.asked, asked.into());
    assert!(first.result.is_err());
    let (last, passes) = settle(&template, world);
    assert_eq!((last.result.is_ok(), passes), (true, 3));
}

#[test]
fn nothing_is_looked_up_by_a_secret_value() {
    for body in [
        "{{ key .pass }}",
        r#"{{ .pass | toUpper | printf "a/%s" | nomadVar }}"#,
        "{{ range .Values }}{{ service . }}{{ end }}",
        r#"{{ $a := "" }}{{ $a = or "" .pass }}{{ env $a }}"#,
        r#"{{ scratch.Set "a" .pass }}{{ scratch.Get "a" | nomadService }}"#,
        r#"{{ scratch.MapSet "a" .pass 1 }}{{ range $k, $v := scratch.Get "a" }}{{ env $k }}{{ end }}"#,
        r#"{{ executeTemplate "t" | env }}"#,
        r#"{{ key "app/db/pass" | service }}"#,
        r#"{{ range ls "app/db" }}{{ env .Value }}{{ end }}"#,
    ] {
        let start =
            r#"{{ define "t" }}{{ (nomadVar "jobs/db").pass }}{{ end }}{{ with nomadVar "jobs/db" }}"#;
        assert_fails(&[(
            &[start, body, "{{ end }}"].concat(),
            "cannot be made from a value that is in a Secret",
        )]);
    }
    assert_renders(&[(r#"{{ key "app/db/name" | service | len }}"#, "1")]);
}

#[test]
fn only_a_call_that_could_ask_for_a_secret_counts_as_reading_one() {
    for (text, reads) in [
        (r#"nomadVar {{ "nomadVar" }}{{/* nomadVar */}}{{ env "a" }}"#, Reads::NoSecrets),
        (r#"{{ keyOrDefault "a/b" "c" }}{{ env "a" }}"#, Reads::Keys),
        (r#"{{ if false }}{{ "a" | nomadVar }}{{ end }}{{ ls "a" }}"#, Reads::Variables),
        (r#"{{ define "t" }}{{ not (nomadVarExists "a") }}{{ end }}"#, Reads::Variables),
    ] {
        assert_eq!(parse(text).unwrap().reads(), reads, "{text}");
    }
}

#[test]
fn a_service_that_the_importer_renamed_is_found_by_its_name_in_nomad() {
    let catalog = |query: &Query| match query {
        Query::Service(name) if name.starts_with("my-api-") => Answer::Entries(vec![entry(name, 1, &[])]),
        _ => Answer::Absent,
    };
    for (name, count) in [("my_api", "1"), ("my-api", "0")] {
        let template = parse(&format!("{{{{ len (nomadService {name:?}) }}}}")).unwrap();
        assert_eq!(settle(&template, catalog).0.result.as_deref(), Ok(count));
    }
}

#[test]
fn another_namespace_is_asked_only_by_name_or_for_a_service_that_has_no_instance_here() {
    let shared = |text: &str, consul_lookups| {
        let asked = settle(&parse(text).unwrap().with_consul_lookups(consul_lookups), world).0.asked;
        asked.iter().any(|query| matches!(query, Query::SharedService { .. } | Query::SharedVariable { .. }))
    };
    assert!(shared("{{ service `none` }}", true) && !shared("{{ service `none` }}", false));
    assert!(!shared("{{ service `Web` }}{{ service `down` }}{{ nomadService `none` }}", true));
    assert!(shared("{{ service `web?ns=other` }}", false) && !shared("{{ service `web?ns=shop` }}", true));
    assert!(shared("{{ nomadVar `a@other` }}", false) && !shared("{{ nomadVar `a@shop` }}", false));
    let named =
        parse("{{ nomadVar `a@one.global` }}{{ nomadVarExists `a@two` }}{{ nomadVar `a@../x` }}").unwrap();
    assert_eq!(Vec::from_iter(named.variable_namespaces()), ["one", "two"]);
}

/// Other bytes would restart the tasks of stored Jobs.
#[test]
fn a_record_that_is_printed_whole_has_only_its_first_fields() {
    assert_renders(&[
        (
            "{{ service `db` }}",
            "[map[Address:10.0.0.4 ID:shop.db-4 Name:db Node:n1 NodeAddress:10.0.0.4 NodeID:id-of-n1 Port:8004 \
             ServiceMeta:map[zone:a] Status:passing Tags:[]]]",
        ),
        ("{{ index (ls `app/web`) 0 }}", "map[Key:backend Path:app/web/backend Value:db]"),
        ("{{ (nomadVar `jobs/db`).Metadata }}", "map[Path:jobs/db]"),
    ]);
}

#[test]
fn the_nodes_address_is_private_or_public() {
    assert_renders(&[("{{ sockaddr `GetPrivateIP` }}", "10.1.1.1")]);
    assert_fails(&[("{{ sockaddr `GetPublicIP` }}", "not of that kind")]);
}
