use super::*;

#[test]
fn text_comments_and_trim_markers_behave_as_in_go() {
    assert_renders(&[
        ("", ""),
        ("plain }} é", "plain }} é"),
        ("a \n{{- 1 -}}\n b", "a1b"),
        ("a {{-1}} b", "a -1 b"),
        ("a {{- /* {{ x }} */ -}} b{{/* c */}}", "ab"),
        ("{{ print\n  1\n  2 }}", "1 2"),
        (r#"{{ "}}\t\x41\u00e9\303\251\"" }}{{ `\n` }}"#, "}}\tAéé\"\\n"),
        (
            "{{ 0x1f }} {{ 010 }} {{ 1_000 }} {{ 1.5e1 }} {{ .5 }} {{ 'a' }} {{ true }}",
            "31 8 1000 15 0.5 97 true",
        ),
    ]);
}

#[test]
fn blocks_choose_and_repeat() {
    assert_renders(&[
        ("{{ if 0 }}a{{ else if 1 }}b{{ else }}c{{ end }}", "b"),
        ("{{ with 0 }}a{{ else with 7 }}{{ . }}{{ end }}", "7"),
        ("{{ with 1 }}{{ if 2 }}{{ . }}{{ end }}{{ end }}", "1"),
        ("{{ range 0 }}a{{ else }}none{{ end }}", "none"),
        ("{{ range $i, $e := loop 5 7 }}{{ $i }}={{ $e }} {{ end }}", "0=5 1=6 "),
        (r#"{{ range $k, $v := sprig_dict "b" 1 "a" 2 }}{{ $k }}{{ $v }}{{ end }}"#, "a2b1"),
        (
            "{{ range $i := 9 }}{{ if eq . 1 }}{{ continue }}{{ else if eq . 3 }}{{ break }}{{ end }}{{ $i }}{{ end }}",
            "02",
        ),
        (r#"{{ or 0 "a" (divide 0 1) }}{{ and 1 0 (divide 0 1) }}{{ 2 | and 1 }}"#, "a02"),
    ]);
}

#[test]
fn variables_live_until_the_end_of_their_block() {
    assert_renders(&[
        ("{{ $a := 1 }}{{ if 1 }}{{ $a := add $a 1 }}{{ $a }}{{ end }}{{ $a }}", "21"),
        ("{{ $a := 0 }}{{ range 4 }}{{ $a = add $a . }}{{ end }}{{ $a }}", "6"),
        ("{{ if $a := 0 }}{{ else }}{{ $a }}{{ end }}", "0"),
    ]);
}

#[test]
fn a_defined_template_has_its_own_variables() {
    assert_renders(&[
        (r#"{{ $a := 1 }}{{ template "t" 5 }}{{ $a }}{{ define "t" }}{{ $a := 2 }}{{ $ }}{{ end }}"#, "51"),
        (r#"{{ block "t" 3 }}<{{ . }}>{{ end }}"#, "<3>"),
        (r#"{{ define "t" }}a{{ . }}{{ end }}b{{ executeTemplate "t" 1 | toUpper }}"#, "bA1"),
    ]);
}

#[test]
fn other_delimiters_leave_braces_alone() {
    for (left, right) in [("[[", "]]"), ("{{{{", "}}}}"), ("«", "»"), ("%", "%")] {
        let template = Template::parse(&format!("{{{{ x }}}} {left}- 1 {right}"), left, right).unwrap();
        assert_eq!(template.render(&Facts::new()).result.unwrap(), "{{ x }}1");
    }
}

#[test]
fn what_could_never_render_is_refused_with_its_line() {
    for (text, words) in [
        ("{{ 1", "an action is not closed"),
        ("{{ \"a }}", "a string is not closed"),
        ("{{/* a", "a comment is not closed"),
        ("{{ }}", "expected a value"),
        ("{{ (1 }}", "parenthesis"),
        ("{{ if 1 }}\n\n", "has no end"),
        ("{{ end }}", "no block"),
        ("{{ if 1 }}{{ else }}{{ else }}{{ end }}", "expected end"),
        ("{{ break }}", "belong in a range"),
        ("{{ if 1 }}{{ $a := 1 }}{{ end }}{{ $a }}", "$a is not declared"),
        ("{{ .a-b }}", "index"),
        ("{{ 1 2 }}", "only a function"),
        ("{{ 99999999999999999999 }}", "out of range"),
        ("{{ 1 | env 2 }}", "env takes 1 argument, not 2"),
        (r#"{{ template "t" }}"#, "is not defined"),
        (r#"{{ if 0 }}{{ plugin "x" }}{{ end }}"#, "init container"),
        ("{{ sprig_set (sprig_dict) `a` 1 }}", "in a variable"),
        ("{{ sprig_randAlpha 3 }}", "never settle"),
        ("{{ humanize 1 }}", "leftDelimiter"),
    ] {
        let error = parse(&format!("one\n{text}")).unwrap_err();
        assert!(error.starts_with("line 2: ") && error.contains(words), "{text} gave {error}");
    }
}

#[test]
fn a_failure_names_its_line_and_function() {
    let error = render("{{ 1 -}}\n\n{{ if 0 }}\n{{ else if toUpper 1 }}{{ end }}").unwrap_err();
    assert_eq!(error, "line 4: toUpper: expected a string, got an integer");
}
