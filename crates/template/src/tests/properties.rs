use proptest::{collection::vec, prelude::*, sample::select};

use super::*;

const FRAGMENTS: &[&str] = &[
    "{{",
    "}}",
    "{{- ",
    " -}}",
    "{{end}}",
    "{{else}}",
    "{{if 1}}",
    "{{range 2}}",
    " ",
    "\n",
    "if ",
    "range ",
    "define ",
    "template ",
    "block ",
    "break",
    "print ",
    "scratch",
    "(",
    ")",
    "|",
    "$",
    "$a",
    ":=",
    "=",
    ",",
    ".",
    ".a",
    "\"",
    "\"a\"",
    "'",
    "`",
    "\\",
    "\\u",
    "/*",
    "*/",
    "0",
    "0x",
    "1e",
    "-",
    "é",
];

const OPERANDS: &[&str] = &[
    "$v",
    "$v.pass",
    "$v.pass.Value",
    "$v.Values",
    "$v.none",
    "(print `a/` $v.pass)",
    "(print `(%` $v.pass)",
    "(sprig_dict $v.pass 1)",
    "(service `web`)",
    "(loop 3)",
    "nil",
    "true",
    "0",
    "1",
    "-1",
    "1.5",
    "9223372036854775807",
    "-9223372036854775808",
    "``",
    "`é`",
    "`%d`",
    "`%s`",
    "`t`",
    "`jobs/db`",
];

/// A call of any function with as many arguments as it takes, of any type.
fn call(operand: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let all: Vec<_> =
        crate::functions::all().map(|function| (function.name, function.arity.clone())).collect();
    (select(all), vec(operand, 3), 0..4_usize).prop_map(|((name, arity), operands, count)| {
        format!("({name} {})", operands[..count.clamp(*arity.start(), *arity.end())].join(" "))
    })
}

fn expression() -> impl Strategy<Value = String> {
    call(select(OPERANDS).prop_map(str::to_owned).prop_recursive(2, 4, 2, call))
}

fn check_keeps_the_secret(expression: &str) {
    let text =
        [r#"{{ define "t" }}{{ . }}{{ end }}{{ $v := nomadVar "jobs/db" }}{{ "#, expression, " }}"].concat();
    let template = match parse(&text) {
        Err(error) if error.contains("changes only a map that is in a variable") => return,
        parsed => parsed.unwrap(),
    };
    let _ = template.check();
    let (pass, _) = settle(&template, world);
    let sent: Vec<_> = pass.asked.iter().filter(|query| !query.is_for_pod()).collect();
    let said = format!("{sent:?} {:?}", pass.result.err());
    assert!(!said.to_lowercase().contains(SECRET), "{expression} said {said}");
}

#[test]
fn no_function_quotes_a_secret_in_any_position() {
    let operands = ["$v.pass", "(print `a/(%` $v.pass)", "$v", "1"];
    for function in crate::functions::all() {
        for count in (0..4).filter(|count| function.arity.contains(count)) {
            for choice in 0..1_usize << (2 * count) {
                let chosen: Vec<_> = (0..count).map(|at| operands[(choice >> (2 * at)) & 3]).collect();
                check_keeps_the_secret(&format!("{} {}", function.name, chosen.join(" ")));
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_source_panics(fragments in vec(select(FRAGMENTS), 0..16), left in select(FRAGMENTS), right in select(FRAGMENTS)) {
        let text = fragments.concat();
        let _ = (render(&text), render(&["{{", &text, "}}"].concat()), variables(&format!("A={text}")));
        let _ = Template::parse(&text, left, right).map(|template| settle(&template, world));
    }

    #[test]
    fn no_expression_panics_or_leaks_a_secret(expression in expression()) {
        check_keeps_the_secret(&expression);
    }

    #[test]
    fn no_format_or_pattern_panics(text in r"[-%+0-9.\[\]dsfxqgQpé$(){}\\*?w#:& ]{0,8}") {
        for call in ["printf `@` 1", "printf `@` `é`", "printf `@` 1.5", "regexReplaceAll `@` `@` `é1 d`", "sprig_regexSplit `@` `é1 d` -1", "parseYAML `@` | toYAML", "timestamp `@`"] {
            check_keeps_the_secret(&call.replace('@', &text));
        }
    }

    #[test]
    fn any_secret_survives_json_and_an_env_file(value in "[^\\x00]{0,20}") {
        let template = parse(r#"A={{ (nomadVar "a").b | toJSON }}"#).unwrap();
        let content = settle(&template, |_| Answer::Variable { items: items(&[("b", &value)]), shared_with: Vec::new() }).0.result.unwrap();
        prop_assert_eq!(&variables(&content).unwrap()["A"], &value);
    }
}
