//! Prints a Job as a person would write it: names first, short things on one line, text as blocks.
//!
//! A general YAML writer keeps the alphabetical order of a pod's fields and spreads each over a line.

use drover_api::Job;
use serde_json::{Map, Value};

const WIDTH: usize = 100;

/// Keys in the order of printing. All others come where the empty one stands, alphabetically.
const ORDER: &str = "apiVersion kind metadata name namespace nomadName type count suspend attribute operator value port to \
                     static dynamic image command args path mountPath requests httpGet tcpSocket grpc exec \
                     constraints affinities spreads ports services  files initContainers containers \
                     volumes groups template spec";

pub fn manifest(job: &Job) -> Result<String, serde_json::Error> {
    let mut text = String::new();
    if let Value::Object(fields) = serde_json::to_value(job)? {
        mapping(&mut text, &fields, 0);
    }
    Ok(text)
}

fn ordered(fields: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let rank = |key: &str| ORDER.split(' ').position(|it| it == key);
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_cached_key(|(key, _)| rank(key).or_else(|| rank("")));
    fields
}

/// The first key goes where `text` ends, which is at `indent`.
fn mapping(text: &mut String, fields: &Map<String, Value>, indent: usize) {
    for (position, (key, value)) in ordered(fields).into_iter().enumerate() {
        if position > 0 {
            text.push_str(&" ".repeat(indent));
        }
        let head = format!("{}:", scalar(key, false));
        text.push_str(&head);
        match value.as_u64().filter(|_| key == "mode") {
            Some(bits) => text.push_str(&format!(" 0o{bits:o}\n")),
            None => member(text, value, indent, indent + head.len(), false),
        }
    }
}

/// Writes what follows a key or a dash at `indent`, which ends at `column`.
fn member(text: &mut String, value: &Value, indent: usize, column: usize, after_dash: bool) {
    let inner = " ".repeat(indent + 2);
    let opening = if after_dash { " ".to_owned() } else { format!("\n{inner}") };
    let is_empty =
        value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty);
    match (value, flow(value).filter(|line| is_empty || column + line.len() < WIDTH)) {
        (Value::String(string), _) if is_block(string) => block(text, string, &inner),
        (Value::String(string), _) => text.push_str(&format!(" {}\n", scalar(string, false))),
        (_, Some(line)) => text.push_str(&format!(" {line}\n")),
        (Value::Object(fields), None) => {
            text.push_str(&opening);
            mapping(text, fields, indent + 2);
        }
        (Value::Array(items), None) => {
            for (position, item) in items.iter().enumerate() {
                text.push_str(if position == 0 { &opening } else { &inner });
                text.push('-');
                member(text, item, indent + 2, indent + 3, true);
            }
        }
        (other, None) => text.push_str(&format!(" {other}\n")),
    }
}

/// The value on one line, if it holds only scalars or lists of them.
fn flow(value: &Value) -> Option<String> {
    let join = |items: Option<Vec<String>>| items.map(|it| it.join(", "));
    let flat =
        |value: &Value| flow(value).filter(|_| !value.is_object() || *value == Value::Object(Map::new()));
    match value {
        Value::String(string) => (!string.contains('\n')).then(|| scalar(string, true)),
        Value::Array(items) => Some(format!("[{}]", join(items.iter().map(flat).collect())?)),
        Value::Object(fields) if fields.get("mode").is_some_and(Value::is_u64) => None,
        Value::Object(fields) => {
            let field =
                |(key, value): (&String, &Value)| Some(format!("{}: {}", scalar(key, true), flat(value)?));
            Some(format!("{{{}}}", join(ordered(fields).into_iter().map(field).collect())?))
        }
        other => Some(other.to_string()),
    }
}

/// YAML has no way to hold these but an escape, or a terminal would act on them.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn is_block(string: &str) -> bool {
    // Readers disagree on a last line of nothing but blanks.
    let last = string.trim_end_matches('\n').rsplit('\n').next().unwrap_or_default();
    string.contains('\n')
        && !last.trim().is_empty()
        && !string.contains(|c| needs_escape(c) && !matches!(c, '\n' | '\t'))
}

fn block(text: &mut String, string: &str, inner: &str) {
    let indentation = if string.starts_with([' ', '\t', '\n']) { "2" } else { "" };
    let ending = match string.strip_suffix('\n') {
        None => "-",
        Some(rest) if rest.ends_with('\n') => "+",
        Some(_) => "",
    };
    text.push_str(&format!(" |{indentation}{ending}\n"));
    for line in string.split_terminator('\n') {
        text.push_str(&format!("{}{line}\n", if line.is_empty() { "" } else { inner }));
    }
}

fn scalar(string: &str, in_flow: bool) -> String {
    if is_plain(string, in_flow) {
        return string.to_owned();
    }
    if string.contains(['"', '\\']) && !string.contains(|c| c == '\'' || needs_escape(c)) {
        return format!("'{string}'");
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", string.chars().map(escape).collect::<String>())
}

/// Whether YAML 1.1 and 1.2 both read these characters as this string.
fn is_plain(string: &str, in_flow: bool) -> bool {
    const WORDS: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"];
    let is_word = |text: &str| WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    let body = string.strip_prefix("--").or_else(|| string.strip_prefix('-')).unwrap_or(string);
    let unit = string.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_amount = unit != string && unit.starts_with(['m', 's', 'h', 'M', 'G']);
    let is_safe =
        |c: char| c.is_ascii_alphanumeric() || "-_./=@$()+*`".contains(c) || !in_flow && ":, ".contains(c);
    (is_amount || body.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/' || c == '$'))
        && string.chars().all(is_safe)
        && !string.ends_with([':', ' '])
        && !string.contains(": ")
        && !is_word(body)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn printed(value: &Value) -> String {
        let mut text = String::new();
        mapping(&mut text, value.as_object().unwrap(), 0);
        text
    }

    #[test]
    fn names_come_first_short_things_share_a_line_and_text_is_a_block() {
        let file = json!({"mode": 0o755, "name": "run", "template": "#!/bin/sh\n\nexec app\n"});
        let value = json!({"files": [file], "ports": [{"dynamic": true, "name": "no"}], "count": 2});
        let lines = [
            "count: 2",
            "ports:",
            "  - {name: \"no\", dynamic: true}",
            "files:",
            "  - name: run",
            "    mode: 0o755",
            "    template: |",
            "      #!/bin/sh",
            "",
            "      exec app\n",
        ];
        assert_eq!(printed(&value), lines.join("\n"));
    }

    proptest! {
        #[test]
        fn any_text_reads_back_the_same(text in "[-a-cy01mx \t\n\n\r:#'\"\\\\{}$,.|é\u{1b}\u{85}]{0,12}|\\PC{0,8}") {
            let value = json!({"a": text, "b": [text, {"c": text, "d": {"e": [text]}}], "f": {text.clone(): 1}});
            let yaml = printed(&value);
            prop_assert_eq!(serde_saphyr::from_str::<Value>(&yaml).ok(), Some(value), "{}", yaml);
        }
    }
}
