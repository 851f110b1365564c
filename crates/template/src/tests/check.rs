use super::*;

#[test]
fn what_would_fail_at_rendering_parses_and_fails_the_check() {
    for (text, words) in [
        ("{{ range service `a` }}{{ .Checks }}{{ end }}", "no field .Checks: the fields here are ID,"),
        ("{{ range $i, $s := nomadService `a` }}{{ $s.NodeMeta }}{{ end }}", "no field .NodeMeta"),
        ("{{ range service `a` | byTag }}{{ (index . 0).Host }}{{ end }}", "no field .Host"),
        ("{{ with secret `a` }}{{ .data }}{{ end }}", "no field .data"),
        ("{{ (service `a`).Port }}", "range over it"),
        ("{{ .Name }}", "leftDelimiter"),
        ("{{ `a|well` | service }}", "health is one of"),
        ("{{ service `a?peer=b` }}", "no peers"),
        ("{{ nomadService 1 (env `A`) `a@west` }}", "only region"),
        ("{{ keyOrDefault `a/b?ns=c` (env `A`) }}", "no namespaces"),
        ("{{ service `http.nomad` }}", "no agent"),
        ("{{ sockaddr `GetAllInterfaces` }}", "only GetPrivateIP"),
        ("{{ env `A` | regexMatch `(` }}", "unclosed group"),
        ("{{ env `A` | sprig_regexFind `[a&&b]` }}", "Go would read it otherwise"),
    ] {
        let error = parse(&format!("one\n{text}")).unwrap().check().unwrap_err().to_string();
        assert!(error.starts_with("line 2: ") && error.contains(words), "{text} gave {error}");
    }
}

#[test]
fn what_may_render_passes_the_check() {
    for text in [
        "{{ $last := 0 }}{{ range service `a` }}{{ with $last }}{{ $last.Port }}{{ end }}{{ $last = . }}{{ end }}",
        "{{ $a := env `A` }}{{ if 1 }}{{ $a = parseJSON $a }}{{ end }}{{ $a.b }}",
        "{{ define `t` }}{{ .Anything }}{{ end }}{{ range service `a` }}{{ .ServiceMeta.any }}{{ end }}",
        "{{ service `a` (env `A`) }}{{ secret `a` (env `A`) }}{{ nomadService 1 (env `A`) `a` }}",
    ] {
        parse(text).unwrap().check().unwrap();
    }
    parse("{{ .Name }}").unwrap().with_error_on_missing_key(false).check().unwrap();
}
