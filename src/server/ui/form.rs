//! The fields of a query or of a form that was sent.

use std::{collections::BTreeMap, str::FromStr, sync::Arc};

use drover_ops::job::{MOST_VALUES, has_too_many_values};
use tokio::sync::OwnedSemaphorePermit;

use crate::server::reply::ApiError;

const MOST_FIELDS: usize = 1000;
/// What was typed is parsed and shown again, which takes many times its size. The API server stores no larger Job.
const LARGEST_TEXT: usize = 1 << 20;
pub const MOST_LINES: usize = 20_000;

/// An empty field is the same as a missing one.
#[derive(Clone, Default)]
pub struct Form {
    fields: BTreeMap<String, String>,
    _turn: Option<Arc<OwnedSemaphorePermit>>,
}

impl Form {
    /// Browsers end each line that was typed with CR LF, which would change every template in a job.
    pub fn parse(encoded: &[u8]) -> Result<Self, ApiError> {
        if form_urlencoded::parse(encoded).nth(MOST_FIELDS).is_some() {
            return Err(ApiError::BadRequest(format!("the form has over {MOST_FIELDS} fields")));
        }
        let pairs = form_urlencoded::parse(encoded);
        let fields: BTreeMap<_, _> =
            pairs.map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n"))).collect();
        let bytes = || fields.iter().flat_map(|(name, value)| name.bytes().chain(value.bytes()));
        if bytes().count() > LARGEST_TEXT
            || bytes().filter(|&byte| byte == b'\n').count() > MOST_LINES
            || fields.values().any(|value| has_too_many_values(value.as_bytes()))
        {
            return Err(ApiError::BadRequest(format!(
                "a form takes up to 1 MiB, {MOST_LINES} lines and {MOST_VALUES} commas and brackets; `drover job run` takes more"
            )));
        }
        Ok(Self { fields, _turn: None })
    }

    /// The form counts against the limit on bodies for as long as it is kept.
    pub fn holding(self, turn: OwnedSemaphorePermit) -> Self {
        Self { _turn: Some(Arc::new(turn)), ..self }
    }

    pub fn get(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty())
    }

    /// `expected` completes the sentence "the field must be".
    pub fn parsed<T: FromStr>(&self, name: &str, expected: &str) -> Result<T, ApiError> {
        self.get(name)
            .trim()
            .parse()
            .map_err(|_| ApiError::BadRequest(format!("the {name} must be {expected}")))
    }

    /// The fields whose names start with a prefix, without it.
    pub fn under(&self, prefix: &str) -> BTreeMap<String, String> {
        let inner =
            |(name, value): (&String, &String)| Some((name.strip_prefix(prefix)?.to_owned(), value.clone()));
        self.fields.iter().filter_map(inner).collect()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.fields.insert(name.to_owned(), value.to_owned());
    }

    /// The query that differs from this one in one field.
    pub fn with(&self, name: &str, value: &str) -> String {
        let others = self.fields.iter().filter(|(own, value)| *own != name && !value.is_empty());
        form_urlencoded::Serializer::for_suffix("?".to_owned(), 1)
            .extend_pairs(others)
            .append_pair(name, value)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_would_cost_far_more_than_its_size_is_refused() {
        let form = |text: &str, times| Form::parse(format!("source={}", text.repeat(times)).as_bytes());
        assert_eq!(form("a%0D%0A", 2).unwrap().get("source"), "a\na\n");
        for (text, times) in
            [("\n", MOST_LINES + 1), ("0,", MOST_VALUES + 1), ("a", LARGEST_TEXT), ("&a", MOST_FIELDS)]
        {
            assert!(form(text, times).is_err(), "{text:?}");
        }
    }
}
