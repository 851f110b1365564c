//! Tests run on threads with 2 MiB of stack, as renderings do.

use super::*;

#[test]
fn endless_work_runs_out_of_steps() {
    assert_fails(&[
        ("{{ range 9999999 }}{{ range 9999999 }}{{ end }}{{ end }}", "steps"),
        (
            r#"{{ define "t" }}{{ if . }}{{ range 2 }}{{ template "t" subtract 1 $ }}{{ end }}{{ end }}{{ end }}
            {{ template "t" 40 }}"#,
            "steps",
        ),
        (r#"{{ range 3 }}{{ sprig_repeat 999999 "a" | splitToMap "" "=" }}{{ end }}"#, "steps"),
        ("{{ loop 100000 | sprig_uniq }}", "steps"),
        (r#"{{ sprig_repeat 100000 "A" | regexReplaceAll ".*[^A]|A" "" }}"#, "steps"),
        (r#"{{ range 99999 }}{{ regexMatch (print . "a") "" }}{{ end }}"#, "steps"),
        (r#"{{ regexMatch (print "(?x)( ?i)" (sprig_repeat 100 `[a\W]{0}`)) "" }}"#, "steps"),
        (r#"{{ regexMatch (print "(?i)" (sprig_repeat 100 `\p{Any}{0}`)) "" }}"#, "steps"),
    ]);
}

#[test]
fn no_value_grows_without_limit() {
    assert_fails(&[
        (r#"{{ $a := "a" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}"#, "a string is larger"),
        (r#"{{ printf "%99999999999d" 1 }}"#, "a string is larger"),
        (r#"{{ printf "%.99999999999d" 1 }}"#, "a string is larger"),
        (r#"{{ indent 99999999999 "a" }}"#, "a string is larger"),
        (r#"{{ sprig_repeat 9223372036854775807 "abc" }}"#, "a string is larger"),
        (r#"{{ $a := sprig_repeat 99999 "a" }}{{ replaceAll "a" $a $a }}"#, "a string is larger"),
        (
            r#"{{ sprig_repeat 99999 "a" | regexReplaceAll "a+" (sprig_repeat 99999 "$0") }}"#,
            "a string is larger",
        ),
        ("{{ loop 99999999999 }}", "list or map is larger"),
        ("{{ $a := 1 }}{{ range 40 }}{{ $a = sprig_list $a $a }}{{ end }}", "list or map is larger"),
        (r#"{{ sprig_repeat 99999 `{"":` | parseJSON }}"#, "list or map is larger"),
        ("{{ $a := 1 }}{{ range 9999 }}{{ $a = sprig_list $a }}{{ end }}", "nested more than"),
        (r#"{{ sprig_repeat 99999 "[" | parseJSON }}"#, "not JSON"),
        (
            r#"{{ $a := sprig_repeat 999999 "a" }}{{ range 999 }}{{ scratch.Set (print .) (slice $a 1) }}{{ end }}"#,
            "rendering",
        ),
        (r#"{{ regexMatch "(a{999}){999}" "" }}"#, "too large"),
    ]);
    assert_renders(&[(r#"{{ sprig_repeat 9223372036854775807 "" }}"#, "")]);
}

#[test]
fn content_may_fill_its_limit_and_no_more() {
    assert_eq!(render(r#"{{ sprig_repeat 524288 "a" }}"#).unwrap().len(), limits::OUTPUT_BYTES);
    assert_fails(&[(r#"{{ sprig_repeat 524288 "a" }}b"#, "larger than 512 KiB")]);
}

#[test]
fn nesting_and_recursion_end_before_the_stack_does() {
    assert_fails(&[
        (&["{{", &"(".repeat(100_000), "}}"].concat(), "nested more than"),
        (&"{{if 1}}".repeat(30_000), "nested more than"),
        (&r#"{{block "a" 1}}"#.repeat(10_000), "nested more than"),
        (r#"{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}"#, "nested more than"),
        (
            r#"{{ define "t" }}{{ range or 0 (executeTemplate "t") }}{{ end }}{{ end }}{{ template "t" }}"#,
            "nested more than",
        ),
        (
            r#"{{ define "t" }}{{ range executeTemplate "t" }}{{ end }}{{ end }}{{ template "t" }}"#,
            "nested more than",
        ),
    ]);
}

#[test]
fn long_chains_are_not_deep() {
    assert_renders(&[
        (&["{{if 0}}", &"{{else if 0}}".repeat(20_000), "{{else}}a{{end}}"].concat(), "a"),
        (&["{{1", &"|not".repeat(60_000), "}}"].concat(), "true"),
        (&["{{(sprig_dict)", &".a".repeat(100_000), "|not}}"].concat(), "true"),
    ]);
}

#[test]
fn queries_are_limited_in_number() {
    let (pass, _) = settle(&parse("{{ range 99999 }}{{ env (print .) }}{{ end }}").unwrap(), world);
    assert_eq!(pass.asked.len(), limits::QUERIES);
    assert!(pass.result.unwrap_err().contains("more than 1000"));
}

#[test]
fn a_service_of_five_thousand_instances_is_within_the_limits() {
    let text = r#"{{ range service "web" }}{{ if .Tags | contains "edge" -}}
        server {{ .ID | regexReplaceAll `\W` "_" }} {{ printf "%s:%d" .Address .Port }}{{ println }}{{ end }}{{ end }}"#;
    let catalog =
        |_: &Query| Answer::Entries((0..5000).map(|index| entry("web", index, &["edge"])).collect());
    assert_eq!(settle(&parse(text).unwrap(), catalog).0.result.unwrap().lines().count(), 5000);
}

#[test]
fn documents_and_sequences_are_bounded_too() {
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_fails(&[
        (&["{{ parseYAML `a0: &a0 x\n", &aliases, "` }}"].concat(), "larger than"),
        ("{{ sprig_repeat 9999 `- ` | parseYAML }}", "nested more than"),
        ("{{ sprig_dict (sprig_repeat 99999 `a/`) 1 | explodeMap }}", "nested more than"),
        ("{{ sprig_seq 9223372036854775807 }}", "larger than"),
        ("{{ sprig_untilStep 0 9223372036854775807 1 }}", "larger than"),
        ("{{ sprig_regexFindAll `.*[^A]|A` (sprig_repeat 100000 `A`) -1 }}", "steps"),
        ("{{ $m := sprig_dict }}{{ range 99 }}{{ $_ := sprig_set $m `m` $m }}{{ end }}", "nested more than"),
    ]);
}
