use super::*;

#[test]
fn a_value_is_bare_or_quoted_or_both() {
    for (content, value) in [
        ("A=", ""),
        ("# note\r\n\r\n  export A = b c \r\n", "b c"),
        ("A=first\nA=a=b#note", "a=b"),
        (r"A=a\n", r"a\n"),
        (r#"A=' #"\ ' # note"#, r#" #"\ "#),
        (r#"A="\"\n\\\u00e9\ud83d\ude00 ""#, "\"\n\\é😀 "),
        (r#"A=a 'b'"c" d"#, "a bc d"),
    ] {
        assert_eq!(variables(content), Ok([("A".to_owned(), value.to_owned())].into()), "{content}");
    }
}

#[test]
fn export_may_also_be_a_name() {
    assert!(variables("export=1\nexported.a=2").unwrap().keys().eq(["export", "exported.a"]));
}

#[test]
fn a_bad_line_is_numbered_and_not_quoted() {
    for line in ["@", "=@", "1@=a", "@ b=a", "A='@", "A=\"@", r#"A="\@""#, r#"A="@\ud83d""#, r#"A="@\u0000""#]
    {
        let error = variables(&format!("B=1\n\n{}", line.replace('@', SECRET))).unwrap_err();
        assert!(error.starts_with("line 3: ") && !error.contains(SECRET), "{line} gave {error}");
    }
}
