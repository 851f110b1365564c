//! The `filter` parameter: Nomad's boolean expressions, over the fields of whatever is listed.

use std::{borrow::Cow, iter::Peekable, str::Chars};

use drover_template::pattern;
use regex::Regex;
use serde_json::Value;

use super::reply::ApiError;
use crate::catalog::VersionedEntry;

/// Bounds both the depth of the recursion and the work for each instance.
const MAX_TOKENS: usize = 128;
/// For all of a filter's regular expressions: about ten short ones, or two of 16 KiB when compiled.
const PATTERN_STEPS: usize = 6000;

#[derive(Debug)]
pub enum Filter {
    Or(Box<Self>, Box<Self>),
    And(Box<Self>, Box<Self>),
    Not(Box<Self>),
    /// A field, and the keys that lead on from it.
    Test(Vec<String>, Test),
}

#[derive(Debug)]
pub enum Test {
    Equals(String),
    Contains(String),
    Matches(Regex),
    IsEmpty,
    IsNil,
}

/// Gives an item's field by its name. `None` if no such item has that field.
type Fields<'a> = &'a dyn Fn(&str) -> Option<Value>;

fn field_of(instance: &VersionedEntry, name: &str) -> Option<Value> {
    let entry = &instance.entry;
    Some(match name {
        "ID" => instance.id.as_str().into(),
        "ServiceName" => entry.service.as_str().into(),
        "Namespace" => instance.namespace().into(),
        "Datacenter" => entry.datacenter.as_str().into(),
        "JobID" => entry.job.as_deref().unwrap_or_default().into(),
        "AllocID" => entry.alloc_id.as_str().into(),
        "NodeID" => entry.node_id().into(),
        "Address" => entry.address.to_string().into(),
        "Port" => entry.port.into(),
        "Tags" => entry.tags.clone().into(),
        _ => return None,
    })
}

fn refusal(why: String) -> ApiError {
    ApiError::BadRequest(format!("cannot read the filter: {why}"))
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, ApiError> {
        let parse = || {
            let mut parser = Parser { tokens: tokens(text)?.into_iter().peekable(), steps: PATTERN_STEPS };
            let filter = parser.any()?;
            parser.tokens.next().map_or(Ok(filter), |_| Err("expected and, or, or the end".to_owned()))
        };
        parse().map_err(refusal)
    }

    /// The same, and refuses what could not be asked of a service's instance even if there is none.
    pub fn of_instances(text: &str) -> Result<Self, ApiError> {
        let blank = |name: &str| match name {
            "Port" => Some(0.into()),
            "Tags" => Some(Value::Array(Vec::new())),
            "ID" | "ServiceName" | "Namespace" | "Datacenter" | "JobID" | "AllocID" | "NodeID"
            | "Address" => Some("".into()),
            _ => None,
        };
        let filter = Self::parse(text)?;
        filter.admits(&blank).map(|_| filter)
    }

    pub fn admits_instance(&self, instance: &VersionedEntry) -> bool {
        self.admits(&|name| field_of(instance, name)) == Ok(true)
    }

    /// Both sides are always looked at, so that a mistake in either is always found.
    pub fn admits(&self, fields: Fields) -> Result<bool, ApiError> {
        match self {
            Self::Or(a, b) => Ok(a.admits(fields)? | b.admits(fields)?),
            Self::And(a, b) => Ok(a.admits(fields)? & b.admits(fields)?),
            Self::Not(inner) => Ok(!inner.admits(fields)?),
            Self::Test(path, test) => {
                let (name, keys) = path.split_first().map_or(("", &[][..]), |(name, keys)| (name, keys));
                let field = fields(name).ok_or_else(|| refusal(format!("there is no field {name:?}")))?;
                let value = keys.iter().fold(&field, |value, key| {
                    key.parse::<usize>().ok().and_then(|index| value.get(index)).unwrap_or(&value[key])
                });
                test.holds(value).map_err(|why| refusal(format!("{} {why}", path.join("."))))
            }
        }
    }

    fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { Self::Not(Box::new(self)) } else { self }
    }
}

impl Test {
    fn holds(&self, value: &Value) -> Result<bool, String> {
        let text = || match value {
            Value::String(text) => Ok(Cow::Borrowed(text.as_str())),
            Value::Null => Ok(Cow::Borrowed("")),
            Value::Bool(_) | Value::Number(_) => Ok(Cow::Owned(value.to_string())),
            Value::Array(_) | Value::Object(_) => {
                Err("holds several values: use contains, in or is empty".to_owned())
            }
        };
        Ok(match (self, value) {
            (Self::IsNil, _) => value.is_null(),
            (Self::IsEmpty, Value::Array(items)) => items.is_empty(),
            (Self::IsEmpty, Value::Object(entries)) => entries.is_empty(),
            (Self::IsEmpty, _) => text()?.is_empty(),
            (Self::Equals(wanted), Value::Number(number)) => {
                number.as_f64()
                    == Some(wanted.parse().map_err(|_| format!("is a number, and {wanted:?} is not"))?)
            }
            (Self::Equals(wanted), _) => text()? == **wanted,
            (Self::Contains(wanted), Value::Array(items)) => items.iter().any(|item| item == wanted),
            (Self::Contains(wanted), Value::Object(entries)) => entries.contains_key(wanted),
            (Self::Contains(wanted), _) => text()?.contains(wanted),
            (Self::Matches(pattern), _) => pattern.is_match(&text()?),
        })
    }
}

#[derive(PartialEq)]
enum Token {
    /// A keyword, an operator, a field, or a value without quotes.
    Word(String),
    Quoted(String),
    Open,
    Close,
}

fn tokens(text: &str) -> Result<Vec<Token>, String> {
    let (mut chars, mut tokens) = (text.chars().peekable(), Vec::new());
    let is_operator = |c: char| matches!(c, '=' | '!');
    while let Some(first) = chars.next() {
        tokens.push(match first {
            '(' => Token::Open,
            ')' => Token::Close,
            '[' | ']' => Token::Word(first.into()),
            '"' | '`' => Token::Quoted(quoted(first, &mut chars)?),
            _ if first.is_whitespace() => continue,
            _ => {
                let goes_on = |c: &char| {
                    !c.is_whitespace() && !"()[]\"`".contains(*c) && is_operator(*c) == is_operator(first)
                };
                Token::Word(
                    [first].into_iter().chain(std::iter::from_fn(|| chars.next_if(goes_on))).collect(),
                )
            }
        });
    }
    if tokens.len() > MAX_TOKENS { Err(format!("it has over {MAX_TOKENS} words")) } else { Ok(tokens) }
}

/// Backticks take everything as it is. Double quotes take JSON's escapes.
fn quoted(quote: char, chars: &mut Peekable<Chars>) -> Result<String, String> {
    let mut raw = String::new();
    loop {
        match chars.next().ok_or("a quote is not closed")? {
            '`' if quote == '`' => return Ok(raw),
            '"' if quote == '"' => {
                return serde_json::from_str(&format!("\"{raw}\"")).map_err(|_| "a bad escape".to_owned());
            }
            '\\' if quote == '"' => raw.extend(['\\'].into_iter().chain(chars.next())),
            other => raw.push(other),
        }
    }
}

struct Parser {
    tokens: Peekable<std::vec::IntoIter<Token>>,
    /// What is left for regular expressions.
    steps: usize,
}

impl Parser {
    fn eat(&mut self, word: &str) -> bool {
        self.tokens.next_if(|token| matches!(token, Token::Word(text) if text == word)).is_some()
    }

    fn operand(&mut self) -> Result<String, String> {
        match self.tokens.next() {
            Some(Token::Word(text) | Token::Quoted(text)) => Ok(text),
            _ => Err("expected a field or a value".to_owned()),
        }
    }

    fn any(&mut self) -> Result<Filter, String> {
        let first = self.all()?;
        Ok(if self.eat("or") { Filter::Or(first.into(), self.any()?.into()) } else { first })
    }

    fn all(&mut self) -> Result<Filter, String> {
        let first = self.term()?;
        Ok(if self.eat("and") { Filter::And(first.into(), self.all()?.into()) } else { first })
    }

    fn term(&mut self) -> Result<Filter, String> {
        if self.eat("not") {
            return Ok(self.term()?.negated_if(true));
        }
        if self.tokens.next_if_eq(&Token::Open).is_none() {
            return self.comparison();
        }
        let inner = self.any()?;
        self.tokens.next_if_eq(&Token::Close).map(|_| inner).ok_or_else(|| "expected )".to_owned())
    }

    /// A field or a value, and the keys in brackets that follow it.
    fn term_with_keys(&mut self) -> Result<(String, Vec<String>), String> {
        let (first, mut keys) = (self.operand()?, Vec::new());
        while self.eat("[") {
            keys.push(self.operand()?);
            self.eat("]").then_some(()).ok_or("expected ]")?;
            if let Some(Token::Word(more)) =
                self.tokens.next_if(|token| matches!(token, Token::Word(word) if word.starts_with('.')))
            {
                keys.extend(more.split('.').skip(1).map(str::to_owned));
            }
        }
        Ok((first, keys))
    }

    fn comparison(&mut self) -> Result<Filter, String> {
        let path =
            |(field, keys): (String, Vec<String>)| field.split('.').map(str::to_owned).chain(keys).collect();
        let left = self.term_with_keys()?;
        for (operator, is_negated) in [("==", false), ("!=", true)] {
            if self.eat(operator) {
                return Ok(Filter::Test(path(left), Test::Equals(self.operand()?)).negated_if(is_negated));
            }
        }
        let is_state = self.eat("is");
        let is_negated = self.eat("not");
        let filter = match (is_state, self.operand().unwrap_or_default().as_str()) {
            (true, "empty") => Filter::Test(path(left), Test::IsEmpty),
            (true, "nil") => Filter::Test(path(left), Test::IsNil),
            (false, "contains") => Filter::Test(path(left), Test::Contains(self.operand()?)),
            (false, "in") => Filter::Test(path(self.term_with_keys()?), Test::Contains(left.0)),
            (false, "matches") => {
                let pattern = pattern::compile(&self.operand()?, &mut self.steps);
                let pattern =
                    pattern.map_err(|cause| format!("a regular expression is not usable: {cause}"))?;
                Filter::Test(path(left), Test::Matches(pattern.regex))
            }
            _ => {
                return Err(format!(
                    "expected ==, !=, contains, in, matches, is empty or is nil after {:?}",
                    left.0
                ));
            }
        };
        Ok(filter.negated_if(is_negated))
    }
}

#[cfg(test)]
mod tests {
    use drover_core::catalog::Entry;
    use proptest::prelude::*;

    use super::*;
    use crate::catalog::fixtures::{entry, instance};

    #[test]
    fn a_filter_admits_what_it_describes() {
        let tags = ["traefik.enable=true", "say \"hi\""].map(String::from).into();
        let web = instance(Entry { tags, ..entry("a/w1", "web") });
        for (text, expected) in [
            (r#"Tags contains "traefik.enable=true""#, true),
            (r#"Tags contains "traefik.enable""#, false),
            (r#""say \"hi\"" in Tags and `say "hi"` in Tags"#, true),
            ("canary not in Tags and Tags not contains canary", true),
            ("Tags is not empty and JobID is empty", true),
            (r#"Port==80 and Address != "192.0.2.2" and ServiceName contains e"#, true),
            (r#"ID matches `^a\.w\d+$` and Namespace not matches "b""#, true),
            ("Port == 80 or Port == 1 and Port == 2", true),
            ("(Port == 80 or Port == 1) and Port == 2", false),
            ("not Port == 1 and not (Datacenter == dc1)", false),
        ] {
            assert_eq!(Filter::of_instances(text).unwrap().admits_instance(&web), expected, "{text}");
        }
    }

    #[test]
    fn a_filter_looks_into_maps_and_lists_and_tells_nil_from_empty() {
        let job = serde_json::json!({"Meta": {"pack.name": "shop"}, "Periodic": null, "Groups": [{"Count": 2}], "Stop": false});
        for (text, expected) in [
            (r#"Meta["pack.name"] == "shop" and "pack.name" in Meta"#, Ok(true)),
            (r#"Meta["pack.other"] == "shop" or Meta.other is not empty"#, Ok(false)),
            ("Periodic is nil and Meta is not nil and Stop == false", Ok(true)),
            (r#"Groups["0"].Count == 2 and Groups.0.Count != 3"#, Ok(true)),
            ("Stop == false or Colour == red", Err(())),
        ] {
            assert_eq!(
                Filter::parse(text).unwrap().admits(&|name| job.get(name).cloned()).map_err(drop),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn a_filter_that_is_malformed_or_too_costly_is_refused() {
        let deep = format!("{}Port == 1{}", "(".repeat(2000), ")".repeat(2000));
        let bad = [
            "Tags",
            "Tags contains",
            "Tags == a",
            "Colour == red",
            "Port = 1",
            "Port == abc",
            "(Port == 1",
            "Port == 1)",
        ];
        let worse =
            [r#"ID == "a"#, r#"ID == "\q""#, "ID matches `(`", "ID matches `(a{999}){999}`", " ", &deep];
        for text in bad.into_iter().chain(worse) {
            assert!(matches!(Filter::of_instances(text), Err(ApiError::BadRequest(_))), "{text}");
        }
    }

    #[test]
    fn the_patterns_of_a_filter_share_one_budget() {
        let filter = |pattern, count| {
            Filter::of_instances(&vec![format!("ID matches `{pattern}`"); count].join(" or "))
        };
        assert!(filter("^a.*b$", 10).is_ok() && filter(r"\w{1,63}", 2).is_ok());
        for (pattern, count) in
            [("^a.*b$", 12), (r"\w{1,63}", 3), (r"(?i)\p{Any}{0}", 1), (r"(?i)[a\W]{0}", 1)]
        {
            assert!(filter(pattern, count).is_err(), "{count} of {pattern}");
        }
    }

    proptest! {
        #[test]
        fn any_tag_can_be_asked_for(tag: String) {
            let filter = Filter::of_instances(&format!("Tags contains {}", serde_json::json!(tag))).unwrap();
            let tagged = instance(Entry { tags: vec![tag], ..entry("a/w1", "web") });
            prop_assert!(filter.admits_instance(&tagged) && !filter.admits_instance(&instance(entry("a/w1", "web"))));
        }
    }
}
