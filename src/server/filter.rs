//! The `filter` parameter: Nomad's boolean expressions, over the fields of an instance.

use std::{borrow::Cow, iter::Peekable, str::Chars};

use drover_template::pattern;
use regex::Regex;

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
    Tagged(String),
    Untagged,
    Equals(Field, String),
    Contains(Field, String),
    Matches(Field, Regex),
}

/// Reads a field that holds one value.
type Field = for<'a> fn(&'a VersionedEntry) -> Cow<'a, str>;

fn field(name: &str) -> Result<Field, String> {
    Ok(match name {
        "ID" => |instance| instance.id.as_str().into(),
        "ServiceName" => |instance| instance.entry.service.as_str().into(),
        "Namespace" => |instance| instance.namespace().into(),
        "Datacenter" => |instance| instance.entry.datacenter.as_str().into(),
        "JobID" => |instance| instance.entry.job.as_deref().unwrap_or_default().into(),
        "AllocID" => |instance| instance.entry.alloc_id.as_str().into(),
        "NodeID" => |instance| instance.entry.node_id().into(),
        "Address" => |instance| instance.entry.address.to_string().into(),
        "Port" => |instance| instance.entry.port.to_string().into(),
        "Tags" => return Err("Tags is a list: use contains, in or is empty".to_owned()),
        _ => return Err(format!("there is no field {name:?}")),
    })
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, ApiError> {
        let parse = || {
            let mut parser = Parser { tokens: tokens(text)?.into_iter().peekable(), steps: PATTERN_STEPS };
            let filter = parser.any()?;
            parser.tokens.next().map_or(Ok(filter), |_| Err("expected and, or, or the end".to_owned()))
        };
        parse().map_err(|why| ApiError::BadRequest(format!("cannot read the filter: {why}")))
    }

    pub fn admits(&self, instance: &VersionedEntry) -> bool {
        match self {
            Self::Or(a, b) => a.admits(instance) || b.admits(instance),
            Self::And(a, b) => a.admits(instance) && b.admits(instance),
            Self::Not(inner) => !inner.admits(instance),
            Self::Tagged(tag) => instance.entry.tags.contains(tag),
            Self::Untagged => instance.entry.tags.is_empty(),
            Self::Equals(field, value) => field(instance) == **value,
            Self::Contains(field, value) => field(instance).contains(value),
            Self::Matches(field, pattern) => pattern.is_match(&field(instance)),
        }
    }

    fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { Self::Not(Box::new(self)) } else { self }
    }

    fn equal(name: &str, value: String) -> Result<Self, String> {
        let value = match (name, value.parse::<i64>()) {
            ("Port", Ok(number)) => number.to_string(),
            ("Port", Err(_)) => return Err(format!("Port is a number, and {value:?} is not")),
            _ => value,
        };
        Ok(Self::Equals(field(name)?, value))
    }

    fn holding(name: &str, value: String) -> Result<Self, String> {
        Ok(if name == "Tags" { Self::Tagged(value) } else { Self::Contains(field(name)?, value) })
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
            '"' | '`' => Token::Quoted(quoted(first, &mut chars)?),
            _ if first.is_whitespace() => continue,
            _ => {
                let goes_on = |c: &char| {
                    !c.is_whitespace() && !"()\"`".contains(*c) && is_operator(*c) == is_operator(first)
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

    fn comparison(&mut self) -> Result<Filter, String> {
        let left = self.operand()?;
        for (operator, is_negated) in [("==", false), ("!=", true)] {
            if self.eat(operator) {
                return Ok(Filter::equal(&left, self.operand()?)?.negated_if(is_negated));
            }
        }
        let is_state = self.eat("is");
        let is_negated = self.eat("not");
        let filter = match (is_state, self.operand().unwrap_or_default().as_str()) {
            (true, "empty") if left == "Tags" => Filter::Untagged,
            (true, "empty") => Filter::Equals(field(&left)?, String::new()),
            (false, "contains") => Filter::holding(&left, self.operand()?)?,
            (false, "in") => Filter::holding(&self.operand()?, left)?,
            (false, "matches") => {
                let pattern = pattern::compile(&self.operand()?, &mut self.steps);
                let pattern =
                    pattern.map_err(|cause| format!("a regular expression is not usable: {cause}"))?;
                Filter::Matches(field(&left)?, pattern.regex)
            }
            _ => return Err(format!("expected ==, !=, contains, in, matches or is empty after {left:?}")),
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
            assert_eq!(Filter::parse(text).unwrap().admits(&web), expected, "{text}");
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
            assert!(matches!(Filter::parse(text), Err(ApiError::BadRequest(_))), "{text}");
        }
    }

    #[test]
    fn the_patterns_of_a_filter_share_one_budget() {
        let filter =
            |pattern, count| Filter::parse(&vec![format!("ID matches `{pattern}`"); count].join(" or "));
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
            let filter = Filter::parse(&format!("Tags contains {}", serde_json::json!(tag))).unwrap();
            let tagged = instance(Entry { tags: vec![tag], ..entry("a/w1", "web") });
            prop_assert!(filter.admits(&tagged) && !filter.admits(&instance(entry("a/w1", "web"))));
        }
    }
}
