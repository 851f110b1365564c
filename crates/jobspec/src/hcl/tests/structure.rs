use super::*;

#[test]
fn dynamic_blocks_expand_in_place() {
    let text = r#"
        job "j" {
          unset = null
          group "first" {}
          dynamic "group" {
            for_each = { b = [1], a = [] }
            iterator = each
            labels   = [each.key]
            content {
              dynamic "task" {
                for_each = each.value
                content { name = "${each.key}${task.key}${task.value}" }
              }
            }
          }
        }"#;
    let tree = evaluate(&input(text)).job.unwrap();
    assert_eq!(
        outline(&tree.body),
        json!({"group first": [{}], "group a": [{}], "group b": [{"task": [{"name": "b01"}]}]})
    );
    assert_eq!(
        tree.body.blocks.iter().map(|block| &block.labels[0]).collect::<Vec<_>>(),
        ["first", "a", "b"]
    );
    refused(&input(&text.replace("iterator", "iterate")), 7, "`iterate` does not belong here");
    refused(&input(&text.replace("for_each = each.value", "")), 10, "needs one label, a for_each");
}

#[test]
fn each_item_knows_where_it_is_written() {
    let tree = evaluate(&input("job \"é\" {\n  env { A = 1 }\n  m = {\n    k = [\n      2,\n    ]\n  }\n}"))
        .job
        .unwrap();
    let crate::tree::Data::Object(entries) = &tree.body.attributes[0].value.data else { panic!() };
    assert_eq!(tree.span.text(), "job \"é\"");
    assert_eq!(tree.body.blocks[0].body.attributes[0].span.text(), "A = 1");
    assert_eq!((entries[0].span.line(), entries[0].span.text()), (4, "k = [\n      2,\n    ]"));
}

#[test]
fn a_mistake_is_refused_at_its_line() {
    for (text, line, words) in [
        ("", 1, "no job"),
        ("job \"a\" {}\njob \"b\" {}", 2, "one job"),
        ("# old\rjob \"a\" {}\rjob \"b\" {}\r", 3, "one job"),
        ("job \"a\" {\n\x1b[32mx = 1\n}", 2, "control character"),
        ("// note\n{\"ID\": \"a\"}", 2, "JSON has no comments"),
        ("job {}", 1, "one name"),
        ("job \"a\" {}\ngroup \"b\" {}", 2, "`group` does not belong here"),
        ("job \"a\" {\n x = \"b\n y = \"c\"\n}", 2, "string is never closed"),
        ("job \"a\" {\n x = <<E\n}\n", 2, "heredoc is never closed"),
        ("job \"a\" {\n x = <<E \nE\n}\n", 2, "not even a space"),
        ("\njob \"a\" {\n x = 1\n", 2, "`{` is never closed"),
        ("job \"a\" {\n x = [1\n}", 3, "close the `[` of line 2"),
        ("job \"a\" {\n x = 1\n x = 2\n}", 3, "set twice"),
        ("job \"a\" {\n \"x.y\" = 1\n}", 2, "cannot be quoted"),
        ("job \"a\" {\n x = 1,\n}", 2, "without a comma"),
        ("job \"a\" {\n x = \"\\d\"\n}", 2, "backslash"),
        ("job \"a\" {\n x = 'b'\n}", 2, "double quotes"),
        ("job \"a\" {\n x = {{ b }}\n}", 2, "another tool"),
        ("job \"${name}\" {\n}", 1, "label cannot hold"),
        ("job \"a\" {\n x = <<E\n%{http_code}\nE\n}", 3, "`%%{`"),
    ] {
        refused(&input(text), line, words);
    }
    let latin = File { name: "a".into(), bytes: b"job \"a\" {\n# caf\xe9\n}".into() };
    refused(&Input { file: latin, ..Input::default() }, None, "a: line 2 is not UTF-8");
}

#[test]
fn mistakes_in_different_places_are_all_reported() {
    let findings = evaluate(&input("job \"a\" {\n x = var.a\n b {\n  y = 1 / 0\n }\n}")).findings;
    assert_eq!(
        findings.iter().map(|finding| finding.span.as_ref().unwrap().line()).collect::<Vec<_>>(),
        [2, 4]
    );
}

#[test]
fn placeholders_are_refused_and_their_lookalikes_are_not() {
    for written in ["[[ .count ]]", "\"a:[[.app.tag]]\"", "\"[[ var \"tag\" . ]]\"", "[\"[[- or .a 1 -]]\"]"]
    {
        refused(&holding(written), 2, "placeholder");
    }
    let in_heredoc = refused(&holding("<<E\na\n[[ .b | toJson ]]\nE"), 4, "is a placeholder");
    assert_eq!(in_heredoc.span.unwrap().text(), "[[ .b | toJson ]]");
    refused(&input("job \"a\" {\n[[ end ]]\n}"), 2, "placeholder");
    refused(&input("job \"[[ .name ]]\" {}"), 1, "placeholder");
    for text in [
        "[[ -f $a ]] && [[ $b ]] || [[ .a -nt b ]]",
        "[[inputs.cpu]]\n[[env]]",
        "[[:space:]] [[.a.]] [[1, 2]]",
    ] {
        assert_eq!(value(&format!("<<E\n{text}\nE")), format!("{text}\n"));
    }
    let delimited =
        "# [[ .a ]]\njob \"a\" {\n template {\n  data = \"[[ .Port ]]\"\n  left_delimiter = \"[[\"\n }\n}";
    assert_eq!(job(&input(delimited))["template"][0]["data"], "[[ .Port ]]");
    assert_eq!(value(r#""${"["}[ .a ]]""#), "[[ .a ]]");
}
