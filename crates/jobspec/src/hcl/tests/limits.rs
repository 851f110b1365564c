use super::*;
use crate::input::LARGEST_FILE;

/// Locals from `l0` to `l{count}`, each made of the one before it, which `step` calls `@`.
fn chain(first: &str, step: &str, count: usize) -> Vec<String> {
    let steps = (1..=count).map(|n| format!("l{n} = {}", step.replace('@', &format!("local.l{}", n - 1))));
    [format!("l0 = {first}")].into_iter().chain(steps).collect()
}

fn with_locals(lines: &[String]) -> Input {
    input(&format!("locals {{\n{}\n}}\njob \"j\" {{}}", lines.join("\n")))
}

#[track_caller]
fn stopped(input: &Input, words: &str) {
    let findings = evaluate(input).findings;
    assert!(
        matches!(&findings[..], [only] if only.is_refusal() && only.message.contains(words)),
        "{findings:#?}"
    );
}

#[test]
fn size_and_nesting_are_bounded() {
    refused(&input(&" ".repeat(LARGEST_FILE + 1)), None, "larger than the limit of 4 MiB");
    let padded = format!("job \"j\" {{\n#{}\nlast = 1\n}}", "x".repeat(LARGEST_FILE - 100));
    assert_eq!(job(&input(&padded)), json!({"last": 1}));
    for opener in ["[", "(", "{a=", "\"${", "f("] {
        refused(&holding(&opener.repeat(50_000)), 2, "nested more than 48 deep");
    }
    for link in ["1+", "!", "-", "true?1:"] {
        refused(&holding(&format!("{}1", link.repeat(1000))), 2, "at most");
    }
    refused(&holding(&format!("\"{}\"", "%{if true}".repeat(1000))), 2, "at most 64");
    refused(&holding(&format!("[1]{}", "[*]".repeat(1000))), 2, "too many splats");
    stopped(&with_locals(&chain("1", "[@]", 100)), "nested more than 48 deep");
    let mut backwards = chain("1", "\"%{ for v in [1] }${upper(@)}%{ endfor }\"", 400);
    backwards.reverse();
    stopped(&with_locals(&backwards), "nested more than 512 deep");
}

#[test]
fn what_the_limits_allow_fits_the_stack() {
    let deep = format!("{}{}1{}", "abs(".repeat(46), "1+".repeat(120), ")".repeat(46));
    assert_eq!(value(&deep), 121);
    assert_eq!(job(&with_locals(&chain("1", "@ + 1", 1000))), json!({}));
}

#[test]
fn what_would_stall_the_parser_never_reaches_it() {
    refused(&holding(&format!("{}1 ! 2{}", "1+1+(".repeat(40), ")".repeat(40))), 2, "too complex");
    let entries: String = (0..5000).map(|n| format!("k{n}=1,")).collect();
    refused(&holding(&format!("{{{entries}}}")), 2, "too complex");
}

#[test]
fn expansion_is_bounded() {
    for step in ["\"${@}${@}\"", "[@, @]", "replace(@, \"a\", @)", "format(\"%s%[1]s\", @)"] {
        stopped(&with_locals(&chain("\"aa\"", step, 40)), "limit of 4 MiB");
    }
    for large in [
        "indent(1e15, \"a\")",
        "format(\"%999999999999s\", 1)",
        "setproduct(range(1000), range(1000), range(1000))",
        "join(format(\"%9999s\", 1), range(1000))",
        "try([for a in range(1000) : range(1000)], 0)",
    ] {
        refused(&holding(large), 2, "limit of");
    }
    let idle = "[for a in range(1000) : [for b in range(1000) : [for c in range(1000) : c if false]]]";
    refused(&holding(idle), 2, "64 MiB of work");
    let level = "dynamic \"a\" {\nfor_each = range(1000)\ncontent {\n";
    stopped(&input(&format!("job \"j\" {{\n{}{}}}", level.repeat(3), "}\n}\n".repeat(3))), "limit of 4 MiB");
}
