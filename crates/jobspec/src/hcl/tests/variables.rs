use super::*;
use crate::input::Variables;

/// A job that holds `var.v`, which is declared on line 1.
fn declaring(body: &str, arguments: &[&str]) -> Input {
    let variables =
        Variables { arguments: arguments.iter().map(|&a| a.into()).collect(), ..Variables::default() };
    Input { variables, ..input(&format!("variable \"v\" {{\n{body}\n}}\njob \"j\" {{ x = var.v }}")) }
}

#[test]
fn the_command_line_beats_files_which_beat_the_environment() {
    let mut input =
        input("variables {\n a = 0\n b = 0\n c = 0\n d = 0\n e = 0\n}\njob \"j\" { x = values(var) }");
    input.variables = Variables {
        environment: ["b", "c", "d", "e", "other"]
            .map(|name| (format!("NOMAD_VAR_{name}"), "1".into()))
            .into(),
        files: vec![
            file("a.vars", "\u{feff}c = 2\r\nd = 2\r\ne = 2"),
            file("b.json", r#"{"d": "3", "e": 3}"#),
        ],
        arguments: vec!["e=9".into(), "e=4".into()],
    };
    assert_eq!(job(&input)["x"], json!([0, 1, 2, 3, 4]));
    assert_eq!(evaluate(&input).findings, []);
}

#[test]
fn a_value_is_read_as_its_type_says() {
    for (body, text, read) in [
        ("", "[a=${b}]", json!("[a=${b}]")),
        ("type = string", "007", json!("007")),
        ("type = number", "1.50", json!(1.5)),
        ("default = false", "true", json!(true)),
        ("type = list(string)", "[1, \"b\"]", json!(["1", "b"])),
        ("default = [1]", "[2, 3]", json!([2, 3])),
        ("type = map(object({ n = number }))", "{ a = { n = \"1\" } }", json!({"a": {"n": 1}})),
        ("type = any", "nginx:1", json!("nginx:1")),
    ] {
        assert_eq!(job(&declaring(body, &[&format!("v={text}")]))["x"], read, "{body}");
    }
}

#[test]
fn a_missing_or_wrong_value_is_refused() {
    refused(&declaring("", &[]), 1, "pass --var v=VALUE");
    refused(&declaring("type = number", &["v=many"]), 1, "--var v: expected a number");
    refused(&declaring("type = list(string)", &["v=a"]), 1, "expected a list");
    refused(&declaring("type = bool\ndefault = 2", &[]), 3, "expected true or false");
    refused(&declaring("type = text", &[]), 2, "not a type");
    refused(&declaring("defualt = 1", &[]), 2, "`defualt` does not belong here");
    refused(&declaring("default = var.v", &[]), 2, "cannot refer");
    refused(&declaring("default = 1", &["w=1"]), None, "its variables are v");
    refused(&declaring("default = 1", &["v"]), None, "has no value");
    let rule = "default = 1\nvalidation {\ncondition = var.v < 5\nerror_message = \"Too many.\"\n}";
    assert_eq!(job(&declaring(rule, &[]))["x"], 1);
    refused(&declaring(rule, &["v=5"]), 4, "Too many.");
}

#[test]
fn findings_about_a_variable_file_point_into_it() {
    let mut input = declaring("default = 1", &[]);
    input.variables.files = vec![file("a.vars", "\nv = \"x\"")];
    assert_eq!(refused(&input, 2, "expected a number").span.unwrap().file(), "a.vars");
    input.variables.files = vec![file("a.vars", "w = 2")];
    let evaluated = evaluate(&input);
    assert!(evaluated.job.is_some() && evaluated.findings[0].message.contains("no variable \"w\""));
}

#[test]
fn locals_come_in_any_order_but_not_in_a_circle() {
    let locals = |lines: &str| input(&format!("job \"j\" {{ x = local.a }}\nlocals {{\n{lines}\n}}"));
    assert_eq!(job(&locals("a = [for v in [1] : local[\"b\"]]\n}\nlocals {\nb = v"))["x"], json!(["${v}"]));
    refused(&locals("a = local.b\nb = try(local.a, 1)"), 4, "local \"a\" depends on itself");
    refused(&locals("a = local.b\nb = 1 / 0"), 4, "division by zero");
    refused(&locals("a = 1\n}\nlocals {\na = 2"), 6, "defined twice");
}
