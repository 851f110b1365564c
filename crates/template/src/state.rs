//! What one pass has asked for, spent and kept. It is the only way to the facts.

use std::collections::BTreeSet;

use super::{
    Answer, Facts, Options, Query,
    fault::Fault,
    functions::{Patterns, Scratch},
    limits::{self, Budget},
};

pub struct State<'a> {
    facts: &'a Facts,
    asked: BTreeSet<Query>,
    pub options: Options,
    pub budget: Budget,
    pub scratch: Scratch,
    pub patterns: Patterns,
}

impl<'a> State<'a> {
    pub fn new(facts: &'a Facts, options: Options) -> Self {
        Self {
            facts,
            asked: BTreeSet::new(),
            options,
            budget: Budget::default(),
            scratch: Scratch::default(),
            patterns: Patterns::default(),
        }
    }

    /// `None` until the answer is among the facts.
    pub fn ask(&mut self, query: Query) -> Result<Option<&'a Answer>, Fault> {
        if self.asked.len() == limits::QUERIES && !self.asked.contains(&query) {
            return Err(Fault::Queries);
        }
        let answer = self.facts.get(&query).map(|answer| &**answer);
        self.asked.insert(query);
        match answer {
            Some(Answer::Unavailable(words)) => Err(Fault::Unavailable(words.clone())),
            _ => Ok(answer),
        }
    }

    /// What is printed for nil within other text, if anything is.
    pub fn nil_text(&self) -> Option<&'static str> {
        if self.options.error_on_missing_key { None } else { Some("<nil>") }
    }

    pub fn into_asked(self) -> BTreeSet<Query> {
        self.asked
    }
}
