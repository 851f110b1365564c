//! A request's query string, checked.

use std::{str::FromStr, time::Duration};

use axum::{
    extract::{FromRequestParts, Query},
    http::{Uri, request::Parts},
};
use drover_api::GoDuration;
use drover_core::object::Version;

use super::{access::TOKEN_HEADER, reply::ApiError};

const MAX_QUERY_BYTES: usize = 4096;
const DEFAULT_WAIT: Duration = Duration::from_secs(300);
const MAX_WAIT: Duration = Duration::from_secs(600);
const MAX_NAMESPACE_BYTES: usize = 63;

/// Sets of parameters, for [`Params::only`].
pub const BLOCKING: &[&str] = &["index", "wait"];
pub const PAGING: &[&str] = &["prefix", "filter", "per_page", "next_token", "reverse"];
pub const LISTING: &[&str] = &["index", "wait", "prefix", "filter", "per_page", "next_token", "reverse"];
/// What every route takes. No answer is staler for being allowed to be.
const COMMON: &[&str] = &["namespace", "region", "stale", "pretty"];

#[derive(Clone, Debug)]
pub struct Params {
    /// `None` for all.
    pub namespace: Option<String>,
    /// 0 does not block.
    pub index: Version,
    pub wait: Duration,
    pub prefix: String,
    /// Still text: it is compiled only for a caller who may read.
    pub filter: Option<String>,
    pub choose: Option<Choose>,
    pub paging: Paging,
    pub only_passing: bool,
    /// A router must not be sent to a Critical instance, but a scraper must keep it, or `up == 0` never holds.
    /// Prometheus cannot be told to pass a parameter and does not name itself, so it is known by its query, and by
    /// not using Nomad's own header for its token.
    pub is_like_prometheus: bool,
    pub is_pretty: bool,
    pub topics: Vec<String>,
    /// All that has a value.
    given: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Choose {
    pub count: usize,
    pub key: String,
}

#[derive(Clone, Debug, Default)]
pub struct Paging {
    /// 0 for all.
    pub per_page: usize,
    /// The first ID of the page.
    pub next_token: Option<String>,
    pub is_reversed: bool,
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let mut params = Self::from_uri(&request.uri)?;
        params.is_like_prometheus &= !request.headers.contains_key(TOKEN_HEADER);
        Ok(params)
    }
}

impl Params {
    /// As in Nomad, an empty value is no value, and a parameter that means nothing here, such as `region`,
    /// is no error. The query is read as pairs, since a name may come more than once.
    fn from_uri(uri: &Uri) -> Result<Self, ApiError> {
        if uri.query().is_some_and(|query| query.len() > MAX_QUERY_BYTES) {
            return Err(ApiError::TooLong);
        }
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri)
            .map_err(|error| ApiError::BadRequest(error.body_text()))?;
        let mut params = Self {
            namespace: Some("default".to_owned()),
            index: Version(0),
            wait: DEFAULT_WAIT,
            prefix: String::new(),
            filter: None,
            choose: None,
            paging: Paging::default(),
            only_passing: true,
            is_like_prometheus: is_like_prometheus(&pairs),
            is_pretty: false,
            topics: Vec::new(),
            given: pairs.iter().filter(|(_, value)| !value.is_empty()).cloned().collect(),
        };
        for (name, value) in pairs {
            match (&*name, &*value) {
                ("pretty", value) => params.is_pretty = !matches!(value, "0" | "false"),
                (_, "") => {}
                ("namespace", "*") => params.namespace = None,
                ("namespace", value) if value.len() > MAX_NAMESPACE_BYTES => {
                    return Err(invalid("namespace", "a namespace's name, or *"));
                }
                ("namespace", value) => params.namespace = Some(value.to_owned()),
                ("index", value) => params.index = Version(parsed(&name, value, "a whole number")?),
                ("wait", value) => {
                    let GoDuration(wait) = parsed(&name, value, "a duration such as 30s")?;
                    params.wait = if wait.is_zero() { DEFAULT_WAIT } else { wait.min(MAX_WAIT) };
                }
                ("prefix", value) => params.prefix = value.to_owned(),
                ("filter", value) => params.filter = Some(value.to_owned()),
                ("choose", value) => params.choose = Some(parsed(&name, value, "<count>|<key>")?),
                ("per_page", value) => params.paging.per_page = parsed(&name, value, "a whole number")?,
                ("next_token", value) => params.paging.next_token = Some(value.to_owned()),
                ("reverse", value) => params.paging.is_reversed = parsed(&name, value, "true or false")?,
                ("passing", value) => params.only_passing = parsed(&name, value, "true or false")?,
                ("topic", value) => params.topics.push(value.to_owned()),
                _ => {}
            }
        }
        Ok(params)
    }

    #[cfg(test)]
    pub fn parse(query: &str) -> Result<Self, ApiError> {
        Self::from_uri(&format!("/?{query}").parse().unwrap())
    }

    /// Refuses any other parameter that asks for something. The catalog's own routes do not use this.
    pub fn only(&self, taken: &[&[&str]]) -> Result<(), ApiError> {
        if self.text("region").is_some_and(|region| region != "global") {
            return Err(invalid("region", "global, the only one"));
        }
        let is_taken = |name: &str| taken.iter().chain([&COMMON]).any(|set| set.contains(&name));
        match self
            .given
            .iter()
            .find(|(name, value)| !is_taken(name) && !matches!(&**value, "0" | "false" | "False"))
        {
            Some((name, _)) => Err(unsupported(name)),
            None => Ok(()),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.given.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.text(name).is_some()
    }

    /// In any of the ways that Go spells one.
    pub fn flag(&self, name: &str) -> Result<bool, ApiError> {
        match self.text(name).map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "t" | "1") => Ok(true),
            Some("false" | "f" | "0") | None => Ok(false),
            Some(_) => Err(invalid(name, "true or false")),
        }
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, ApiError> {
        self.text(name).map(|value| parsed(name, value, "a whole number")).transpose()
    }

    pub fn refuse_filter(&self) -> Result<(), ApiError> {
        if self.filter.is_some() { Err(unsupported("filter")) } else { Ok(()) }
    }

    pub fn refuse_choose(&self) -> Result<(), ApiError> {
        if self.choose.is_some() { Err(unsupported("choose")) } else { Ok(()) }
    }

    pub fn refuse_all_namespaces(&self) -> Result<(), ApiError> {
        if self.namespace.is_none() { Err(unsupported("namespace=*")) } else { Ok(()) }
    }
}

/// For a parameter that cannot be ignored, since that would answer another question than was asked.
fn unsupported(parameter: &str) -> ApiError {
    ApiError::BadRequest(format!("this endpoint does not take {parameter}"))
}

/// The query has `stale`, and otherwise only a namespace and a region: the whole of what Prometheus asks.
fn is_like_prometheus(pairs: &[(String, String)]) -> bool {
    pairs.iter().any(|(name, _)| name == "stale")
        && pairs.iter().all(|(name, _)| matches!(name.as_str(), "stale" | "namespace" | "region"))
}

impl FromStr for Choose {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (count, key) = text.split_once('|').filter(|(_, key)| !key.is_empty()).ok_or(())?;
        Ok(Self { count: count.parse().map_err(drop)?, key: key.to_owned() })
    }
}

fn parsed<T: FromStr>(name: &str, value: &str, expected: &str) -> Result<T, ApiError> {
    value.parse().map_err(|_| invalid(name, expected))
}

fn invalid(name: &str, expected: &str) -> ApiError {
    ApiError::BadRequest(format!("{name} must be {expected}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_nomads_clients_send_is_understood() {
        let params =
            Params::parse("stale=&region=global&namespace=%2A&index=7&wait=1500ms&choose=2%7Ca|b").unwrap();
        assert_eq!((params.namespace, params.index, params.wait.as_millis()), (None, Version(7), 1500));
        assert_eq!(params.choose, Some(Choose { count: 2, key: "a|b".to_owned() }));
        assert_eq!(Params::parse("namespace=").unwrap().namespace.as_deref(), Some("default"));
    }

    #[test]
    fn waits_and_queries_are_bounded() {
        assert_eq!(Params::parse("wait=9999h").unwrap().wait, MAX_WAIT);
        assert_eq!(Params::parse(&"a".repeat(MAX_QUERY_BYTES + 1)).unwrap_err(), ApiError::TooLong);
    }

    #[test]
    fn a_malformed_value_is_a_bad_request() {
        let bad = "index=-1 index=x wait=5 wait=-1s wait=9e99h choose=-1|k choose=2 choose=2| choose=|k \
                   per_page=-1 passing=perhaps index=99999999999999999999";
        for query in bad.split_whitespace() {
            assert!(matches!(Params::parse(query), Err(ApiError::BadRequest(_))), "{query}");
        }
    }
}
