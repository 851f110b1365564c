//! Prints a Job as a person would write it: names first, and text as blocks.

use drover_api::Job;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{Commented, DoubleQuoted};

/// These keys come first, in this order. Those in neither list follow alphabetically.
const FIRST_KEYS: &str = "apiVersion kind metadata name namespace nomadName type count suspend attribute operator \
                          value port to static dynamic image command args path mountPath requests httpGet \
                          tcpSocket grpc exec constraints affinities spreads ports services";
const LAST_KEYS: &str = "files initContainers containers volumes groups template spec";

/// A terminal reorders the text around these, and the library does not escape them. So each gets an ESC before it,
/// which the library writes as `\e` between double quotes, and the two are then replaced with the mark's escape.
const DIRECTION_MARKS: [char; 9] = [
    '\u{202a}', '\u{202b}', '\u{202c}', '\u{202d}', '\u{202e}', '\u{2066}', '\u{2067}', '\u{2068}',
    '\u{2069}',
];

pub fn manifest(job: &Job) -> Result<String, serde_json::Error> {
    yaml(&serde_json::to_value(job)?).map_err(serde::ser::Error::custom)
}

fn yaml(value: &Value) -> Result<String, serde_saphyr::ser::Error> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, folded_wrap_chars: usize::MAX };
    let mut yaml = serde_saphyr::to_string_with_options(&Styled::Value(value), options)?;
    for mark in DIRECTION_MARKS {
        yaml = yaml.replace(&format!("\\e{mark}"), &format!("\\u{:04x}", u32::from(mark)));
    }
    Ok(yaml)
}

enum Styled<'a> {
    Value(&'a Value),
    Text(&'a str),
    /// Permission bits, which people know in octal.
    Mode(u64),
}

impl Serialize for Styled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Mode(bits) => Commented(bits, format!("0{bits:o}")).serialize(serializer),
            Self::Text(text) if text.contains(DIRECTION_MARKS) => {
                let mut marked = text.to_owned();
                for mark in DIRECTION_MARKS {
                    marked = marked.replace(mark, &format!("\u{1b}{mark}"));
                }
                serializer.serialize_str(&marked)
            }
            Self::Text(text) if needs_quotes(text) => DoubleQuoted(text).serialize(serializer),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Value(Value::String(text)) => Self::Text(text).serialize(serializer),
            Self::Value(Value::Array(items)) => serializer.collect_seq(items.iter().map(Self::Value)),
            Self::Value(Value::Object(fields)) => {
                let mut fields = Vec::from_iter(fields);
                fields.sort_by_cached_key(|(key, _)| rank(key));
                serializer.collect_map(fields.into_iter().map(|(key, value)| match value.as_u64() {
                    Some(bits) if key == "mode" => (Self::Text(key), Self::Mode(bits)),
                    _ => (Self::Text(key), Self::Value(value)),
                }))
            }
            Self::Value(scalar) => scalar.serialize(serializer),
        }
    }
}

fn rank(key: &str) -> impl Ord + use<> {
    let position = |keys: &str| keys.split(' ').position(|listed| listed == key);
    (position(LAST_KEYS), position(FIRST_KEYS).unwrap_or(usize::MAX))
}

/// kubectl refuses a block that starts with a tab, and readers disagree on a last line of nothing but blanks.
fn needs_quotes(text: &str) -> bool {
    let lines = text.trim_matches('\n');
    let last_line = lines.rsplit('\n').next().unwrap_or_default();
    lines.starts_with('\t') || last_line.trim().is_empty()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn names_come_first_and_text_is_a_block() {
        let file = json!({"mode": 0o755, "name": "run", "template": "#!/bin/sh\n\nexec app\n"});
        let value = json!({"files": [file], "ports": [{"dynamic": true, "name": "http"}], "count": 2});
        let lines = [
            "count: 2",
            "ports:",
            "  - name: http",
            "    dynamic: true",
            "files:",
            "  - name: run",
            "    mode: 493 # 0755",
            "    template: |",
            "      #!/bin/sh",
            "",
            "      exec app\n",
        ];
        assert_eq!(yaml(&value).unwrap(), lines.join("\n"));
    }

    #[test]
    fn what_kubectl_or_a_terminal_would_misread_is_quoted() {
        for text in ["no", "on", "y", "0644", "1e3", "1_000", "1:30", "~", "null", "2030-01-02", "<<"] {
            assert_eq!(yaml(&json!({text: text})).unwrap(), format!("\"{text}\": \"{text}\"\n"));
        }
        assert_eq!(yaml(&json!(["\ta\nb"])).unwrap(), "- \"\\ta\\nb\"\n");
        assert_eq!(yaml(&json!(["a\n\u{202e}\u{1b}"])).unwrap(), "- \"a\\n\\u202e\\e\"\n");
    }

    proptest! {
        #[test]
        fn any_text_reads_back_the_same(
            text in "[-a-cy01mx \t\n\n\r:#'\"\\\\{}$,.|é\u{1b}\u{85}\u{202e}]{0,12}|\\PC{0,8}"
        ) {
            let value = json!({"a": text, "b": [text, {"c": text, "d": {"e": [text]}}], "f": {text.clone(): 1}});
            let yaml = yaml(&value).unwrap();
            prop_assert_eq!(serde_saphyr::from_str::<Value>(&yaml).ok(), Some(value), "{}", yaml);
        }
    }
}
