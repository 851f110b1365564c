use super::*;

#[test]
fn vault_and_files_are_read_through_the_pod() {
    assert_renders(&[
        (
            r#"{{ with secret "/kv/db" }}{{ .Data.pass }} {{ .LeaseDuration }} {{ .Renewable }}{{ end }}"#,
            "zq7xj 60 false",
        ),
        (
            r#"{{ (secret "kv/db" "a=b=c" (print "p=" (secret "kv/db").Data.pass)).Data.written }}"#,
            "map[a:b=c p:zq7xj]",
        ),
        (r#"{{ secrets "kv/" }} {{ secrets "none" }}"#, "[app/ db] []"),
        (r#"{{ file "local/name" }}"#, "web"),
    ]);
    assert_fails(&[
        (r#"{{ secret "kv/none" }}"#, r#"no secret at "kv/none""#),
        (r#"{{ secret (secret "kv/db").Data.pass }}"#, "made from a secret"),
        (r#"{{ service (secret "kv/db").Data.pass }}"#, "cannot be made from"),
        (r#"{{ file "none" }}"#, "no file"),
    ]);
}

#[test]
fn what_a_template_needs_is_known_from_its_source() {
    let needs = |text| {
        let template = parse(text).unwrap();
        [template.reads_vault(), template.needs_pod(), template.reads_catalog(), template.can_change()]
    };
    assert_eq!(needs("{{ env `A` }}"), [false; 4]);
    assert_eq!(needs("{{ key `a/b` }}"), [false, false, false, true]);
    assert_eq!(needs("{{ services }}"), [false, false, true, true]);
    assert_eq!(needs("{{ file `a` }}"), [false, true, false, true]);
    assert_eq!(needs("{{ secrets `a` }}"), [true, true, false, true]);

    let template = parse("{{ env `A` }}{{ `B` | env }}{{ env (print 1) }}{{ key `a/b` }}").unwrap();
    assert_eq!(template.literal_arguments("env"), [Some("A".to_owned()), Some("B".to_owned()), None]);
}

#[test]
fn an_absent_item_can_be_a_zero_value() {
    let template = parse("[{{ (nomadVar `jobs/db`).none }}] {{ (secret `kv/db`).Data.none }}").unwrap();
    assert!(settle(&template, world).0.result.is_err());
    let template = template.with_error_on_missing_key(false);
    assert_eq!(settle(&template, world).0.result.as_deref(), Ok("[] <no value>"));
}

#[test]
fn the_time_is_printed_by_a_layout_of_gos() {
    assert_renders(&[
        ("{{ timestamp }} {{ timestamp `unix` }}", "2024-06-05T06:03:09Z 1717567389"),
        ("{{ timestamp `Mon January _2 3:4:5pm 06.000 MST é` }}", "Wed June  5 6:3:9am 24.000 UTC é"),
    ]);
}

#[test]
fn a_certificate_is_a_write_to_vault() {
    let reply =
        |_: &Query| Answer::Json(serde_json::json!({"data": {"certificate": "c", "private_key": "k"}}));
    let template =
        parse("{{ with pkiCert `pki/issue/a` `ttl=1h` }}{{ .Cert }}{{ .Data.Key }}{{ end }}").unwrap();
    assert_eq!(settle(&template, reply).0.result.as_deref(), Ok("c\nk\n"));
}
