//! An object's labels, in a tenth of the memory that a map of strings takes.

use std::collections::BTreeMap;

use kube_core::Expression;

/// Written as in a selector, `key=value,key=value`. No valid key or value holds either sign.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<str>);

impl Labels {
    pub fn new(labels: Option<&BTreeMap<String, String>>) -> Self {
        let mut text = String::new();
        for (key, value) in labels.into_iter().flatten() {
            text.extend([key, "=", value, ","]);
        }
        Self(text.as_str().into())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        let pairs = self.0.split(',').filter_map(|label| label.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    pub fn meet(&self, requirement: &Expression) -> bool {
        match requirement {
            Expression::In(key, values) => self.get(key).is_some_and(|value| values.contains(value)),
            Expression::NotIn(key, values) => self.get(key).is_none_or(|value| !values.contains(value)),
            Expression::Equal(key, value) => self.get(key) == Some(value),
            Expression::NotEqual(key, value) => self.get(key) != Some(value),
            Expression::Exists(key) => self.get(key).is_some(),
            Expression::DoesNotExist(key) => self.get(key).is_none(),
        }
    }
}
