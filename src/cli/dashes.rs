//! Reads Nomad's `-detach` as `--detach`.
//!
//! Left alone, such a word would be taken for a short flag and its value: `-stderr` would name the API
//! server `tderr`, and send it the user's credentials.

use std::ffi::OsString;

use clap::{Arg, Command};

/// The words after `-o` that are its value.
const FORMATS: [&str; 2] = ["json", "yaml"];

/// Gives a second dash to each word that has one. What belongs to a remote command stays as it is.
pub fn double(grammar: &Command, args: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut args = with_tail_count(args.into_iter().collect()).into_iter();
    let mut doubled = Vec::from_iter(args.next());
    let (mut command, mut operands) = (grammar, 0);
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy().into_owned();
        if text == "--" {
            doubled.push(arg);
            break;
        }
        if text.len() < 2 || !text.starts_with('-') {
            doubled.push(arg);
            match command.find_subcommand(&text) {
                Some(inner) => command = inner,
                None if command.get_positionals().nth(operands).is_some_and(Arg::is_trailing_var_arg_set) => {
                    break;
                }
                None => operands += 1,
            }
            continue;
        }
        let flags = || command.get_arguments().chain(grammar.get_arguments());
        let (arg, text) = match &text[1..] {
            "json" => ("--output=json".into(), "--output=json".to_owned()),
            word if is_long(word) => {
                let mut long = OsString::from("-");
                long.push(arg);
                (long, format!("-{text}"))
            }
            _ => (arg, text),
        };
        doubled.push(arg);
        let is_named = |flag: &&Arg| {
            flag.get_long().is_some_and(|long| text == format!("--{long}"))
                || flag.get_short().is_some_and(|short| text == format!("-{short}"))
        };
        if flags()
            .find(is_named)
            .is_some_and(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set())
        {
            doubled.extend(args.next());
        }
    }
    doubled.extend(args);
    doubled
}

/// Nomad's `alloc logs -tail` takes its count from `-n`, which here is the namespace.
fn with_tail_count(mut args: Vec<OsString>) -> Vec<OsString> {
    let position = |args: &[OsString], word: &str| args.iter().position(|arg| arg == word);
    let is_count = |arg: Option<&OsString>| arg.and_then(|arg| arg.to_str()?.parse::<u32>().ok()).is_some();
    let is_logs = args.windows(2).any(|pair| pair[0] == "alloc" && pair[1] == "logs")
        && position(&args, "exec").is_none();
    let Some(tail) = position(&args, "-tail").filter(|&at| is_logs && !is_count(args.get(at + 1))) else {
        return args;
    };
    match (0..args.len()).find(|&at| args[at] == "-n" && is_count(args.get(at + 1))) {
        Some(count) => {
            args[count] = "--tail".into();
            args.remove(tail);
        }
        None => args[tail] = "--tail=10".into(),
    }
    args
}

/// Whether this, after one dash, is a long flag rather than kubectl's `-it`, `-ojson` or `-nshop`.
fn is_long(text: &str) -> bool {
    let name = text.split_once('=').map_or(text, |(name, _)| name);
    let is_word = name.len() > 2 && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    match name.split_at_checked(1).filter(|_| is_word) {
        None | Some(("-", _)) => false,
        Some(("o", rest)) => !FORMATS.contains(&rest),
        Some(("n", _)) => name == "namespace" || name.starts_with("node") || name.starts_with("no-"),
        Some(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::{grammar, parse};

    #[test]
    fn a_word_gets_a_second_dash_unless_it_is_a_value_or_for_a_remote_command() {
        for (typed, read) in [
            (
                "job run -detach -var a=-bcd -var-file=x a.hcl",
                "job run --detach --var a=-bcd --var-file=x a.hcl",
            ),
            ("-namespace shop job status -json", "--namespace shop job status --output=json"),
            ("job status -ojson -nshop -A", "job status -ojson -nshop -A"),
            ("alloc exec -it -task app web ls -lah", "alloc exec -it --task app web ls -lah"),
            ("alloc exec -n shop web -task app -- ls -all", "alloc exec -n shop web --task app -- ls -all"),
            ("job validate -", "job validate -"),
        ] {
            let words =
                |line: &'static str| ["drover"].into_iter().chain(line.split(' ')).map(OsString::from);
            assert_eq!(double(&grammar(), words(typed)), Vec::from_iter(words(read)));
        }
    }

    #[test]
    fn a_flag_that_only_nomad_has_is_refused_by_its_name() {
        for flag in ["-stderr", "-short", "-self", "-no-color"] {
            let error = parse(grammar(), ["drover", "node", "status", flag]).err().unwrap().to_string();
            assert!(error.contains(&format!("unexpected argument '-{flag}'")), "{error}");
        }
    }
}
