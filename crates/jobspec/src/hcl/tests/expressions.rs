use proptest::prelude::*;

use super::*;

#[test]
fn operators_convert_and_are_checked() {
    check(
        r#"
        [1 + 2 * 3, 7 / 2, 6 / 2, -7 % 3, 1 - 2 - 3, "2" * "1.5"] ==> [7, 3.5, 3, -1, -4, 3]
        [1.1 * 100, 0.1 + 0.2, 1 / 3 * 3] ==> [110, 0.3, 1]
        ["1" == 1, [1] == [1.0], "10" > 9, !"true", 1 < 2 && 2 <= 2 || false] ==> [false, true, true, false, true]
        [true ? 1 : "a", false ? 1 / 0 : 2, "${1}", "${1}${true}"] ==> ["1", 2, 1, "1true"]
        1 % 0 =/> division by zero
        9223372036854775807 + 1 =/> 64 bits
        -9223372036854775808 / -1 =/> 64 bits
        "a" + 1 =/> expected a number, found other text
        NOMAD_PORT_http + 1 =/> known only at run time
        "a${[1]}" =/> expected a string, found a list
        0.0.0.0 =/> in quotes
        "#,
    );
}

#[test]
fn collections_are_indexed_splatted_and_looped_over() {
    check(
        r#"
        [[1, 2][1], { a = { b = 3 } }.a["b"], [[4]].0[0], { 1 = 5 }[1]] ==> [2, 3, 4, 5]
        [[{ a = [1, 2] }][*].a[1], [{ a = [1, 2] }].*.a[0], null[*], "s"[*]] ==> [[2], [1, 2], [], ["s"]]
        [for k, v in { b = 1, a = 2, c = 3 } : "${k}${v}" if v < 3] ==> ["a2", "b1"]
        { for i, v in ["a", "b", "a"] : v => i... } ==> {"a": [0, 2], "b": [1]}
        [for var in [{ a = 1 }] : [for v in [2] : var.a + v]] ==> [[3]]
        { for v in ["a", "a"] : v => 1 } =/> two items have the key "a"
        [1][1] =/> no element 1
        { a.b = 1 } =/> must be quoted
        [for v in 3 : v] =/> found a number
        "#,
    );
    assert_eq!(value("{ for v in [1] : v => v > 0\n ? 2 # why\n : 3 }"), json!({"1": 2}));
}

#[test]
fn the_last_of_two_equal_keys_wins() {
    let object = r#"{ a = 1, "é.b" = 2, b = 3, a = 4, "é.b" = 5, a = 6 }"#;
    assert_eq!(value(&format!("merge({object})")), json!({"a": 6, "b": 3, "é.b": 5}));
    assert_eq!(value(object), json!({"a": 6, "b": 3, "é.b": 5}));
    assert_eq!(evaluate(&holding(object)).findings.len(), 3);
    refused(&holding(&format!("{{ {} }}", "a = 1, ".repeat(20))), 2, "set twice");
}

#[test]
fn names_that_the_file_lacks_are_left_for_run_time() {
    check(
        r#"
        ["${NOMAD_IP_a}:${attr.cpu.arch}", node.class, "${ HOME }"] ==> ["${NOMAD_IP_a}:${attr.cpu.arch}", "${node.class}", "${ HOME }"]
        ["${env["a.b"]}", "${meta.my-rack}", "${true ? meta.a : 1}"] ==> ["${env[\"a.b\"]}", "${meta.my-rack}", "${meta.a}"]
        ["$${A:-b}", "$$${A}", "%%{a} $$ ${1}"] ==> ["${A:-b}", "$${A}", "%{a} $$ 1"]
        "${A:-b}" =/> write it as `$${`
        var.nope =/> variable "nope" is not declared
        "#,
    );
}

#[test]
fn directives_choose_repeat_and_strip() {
    check(
        r#"
        "%{ if 1 > 2 }a%{ else }\"b\"\n%{ endif }" ==> "\"b\"\n"
        "%{ for i, v in ["a", "b"] ~}  ${i}\u00e9${v} %{~ endfor }" ==> "0éa1éb"
        "#,
    );
}

#[test]
fn heredocs_read_as_in_nomad() {
    for (written, read) in [
        ("<<E\n  a\\n $${b}\n  E", "  a\\n ${b}\n"),
        ("<<-E\n    a\n\n \n      ${1}\n    E", "a\n\n \n  1\n"),
        ("<<-E\n\ta\n\t\tb\nE", "a\n\tb\n"),
        ("<<-E\n  a\n${1}\n  E", "  a\n1\n"),
        ("<<-E\n  a\n  %{ if true }\n    b\n  %{ endif }\n  E", "a\n\n  b\n\n"),
        ("<<E\n%{ for v in [1, 2] ~}\n - ${v}\n%{ endfor ~}\nE", " - 1\n - 2\n"),
        ("<<E\nE is not the end\n E\"\nE ", "E is not the end\n E\"\n"),
        ("<<E\n# \"no comment\nE", "# \"no comment\n"),
    ] {
        assert_eq!(value(written), read, "{written}");
    }
    assert_eq!(value("[<<E\nE\n, <<E\nb\nE\n]"), json!(["", "b\n"]));
}

proptest! {
    #[test]
    fn whole_arithmetic_is_exact_or_refused(a: i64, b in prop_oneof![-3..3i64, any::<i64>()]) {
        let remainder = (b != 0).then(|| a.wrapping_rem(b));
        for (sign, exact) in [("+", a.checked_add(b)), ("-", a.checked_sub(b)), ("*", a.checked_mul(b)), ("%", remainder)] {
            let found = evaluate(&holding(&format!("{a} {sign} {b}"))).job.map(|job| outline(&job.body));
            prop_assert_eq!(found, exact.map(|exact| json!({"x": exact})));
        }
    }

    #[test]
    fn any_text_survives_quoting_and_encoding(text in r#"[a-c "\\\n\t#:é日{}<&-]{0,12}|\PC{0,8}"#) {
        let escaped: String = text.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect();
        let forms = "[@, jsondecode(jsonencode(@)), base64decode(base64encode(@)), join(\"a\", split(\"a\", @)), \
                     yamldecode(yamlencode({ k = [@] })).k[0]]";
        prop_assert_eq!(value(&forms.replace('@', &format!("\"{escaped}\""))), json!(vec![text; 5]));
    }

    #[test]
    fn indenting_a_heredoc_changes_nothing(lines in prop::collection::vec(" {0,3}[a-z#\"\\\\]{1,4}", 0..5), by in 0..6usize) {
        let text = |margin: &str| ["first".to_owned()].iter().chain(&lines).map(|line| format!("{margin}{line}\n")).collect::<String>();
        prop_assert_eq!(value(&format!("<<-END\n{}END", text(&" ".repeat(by)))), json!(text("")));
    }
}
