//! Renders a template in the pod: from the task's variables, from Vault, and from the facts that the controller sends.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use drover_api::{
    File,
    sidecar::{Delivery, TaskPlan},
};
use drover_template::{Answer, Facts, Query, Template};

use super::{vault::Vault, volumes};
use crate::expand::Variables;

/// Each pass can learn of queries that depend on the last one's answers.
const MOST_PASSES: usize = 12;
/// Of a template, and of a file that one reads.
const LARGEST_FILE: u64 = 1 << 20;

/// What a template may ask about.
pub struct Sources<'a> {
    pub task: &'a TaskPlan,
    pub variables: &'a Variables,
    pub vault: Option<&'a mut Vault>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rendering {
    Content(String),
    /// The controller has yet to answer some of these.
    Asking(BTreeSet<Query>),
    Failed(String),
}

#[derive(Default)]
pub struct Renderer {
    /// The text of the last delivery, and what it holds.
    delivery: String,
    cluster: Facts,
    template: Option<(String, Template)>,
    /// What the last rendering was made from.
    facts: Facts,
    latest: Option<Rendering>,
    /// The secrets in the last content. The task goes on using those while a rendering fails before it gets to them.
    in_use: Vec<Query>,
}

impl Renderer {
    /// It renders again only if an answer has changed.
    pub fn render(&mut self, file: &File, delivery: String, sources: &mut Sources) -> Rendering {
        if let Some(vault) = &mut sources.vault {
            self.in_use.iter().for_each(|query| drop(vault.answer(query)));
        }
        if let Err(why) = self.take_in(file, delivery, sources.task) {
            return Rendering::Failed(why);
        }
        let Some((text, template)) = &self.template else { return Rendering::Asking(BTreeSet::new()) };
        let mut asked: BTreeSet<_> = self.facts.keys().cloned().collect();
        let mut facts = Facts::new();
        for _ in 0..MOST_PASSES {
            for query in &asked {
                if !facts.contains_key(query)
                    && let Some(answer) = self.answer(query, text, sources)
                {
                    facts.insert(query.clone(), answer);
                }
            }
            if let Some(latest) = self.latest.as_ref().filter(|_| facts == self.facts) {
                return latest.clone();
            }
            facts.entry(Query::Time).and_modify(|time| *time = now());
            let pass = template.render(&facts);
            let is_new = |query: &Query| !asked.contains(query) && !facts.contains_key(query);
            if pass.asked.iter().any(is_new) {
                asked = pass.asked;
                continue;
            }
            facts.retain(|query, _| pass.asked.contains(query));
            let rendering = if facts.len() < pass.asked.len() {
                Rendering::Asking(
                    pass.asked.into_iter().filter(|query| is_for_cluster(query, sources)).collect(),
                )
            } else {
                pass.result.map_or_else(Rendering::Failed, Rendering::Content)
            };
            if let Rendering::Content(_) = rendering {
                self.in_use =
                    facts.keys().filter(|query| matches!(query, Query::Secret { .. })).cloned().collect();
            }
            (self.facts, self.latest) = (facts, Some(rendering.clone()));
            return rendering;
        }
        Rendering::Failed(format!("its queries depend on each other more than {MOST_PASSES} deep"))
    }

    /// The queries of the last rendering, and of the last content.
    pub fn asked(&self) -> impl Iterator<Item = &Query> {
        self.facts.keys().chain(&self.in_use)
    }

    fn take_in(&mut self, file: &File, delivery: String, task: &TaskPlan) -> Result<(), String> {
        if delivery == self.delivery && self.template.is_some() {
            return Ok(());
        }
        let parsed: Delivery<Query, Answer> = serde_json::from_str(&delivery).map_err(
            |_| "the controller has sent what this pod's drover-task cannot read: restart the Job",
        )?;
        self.cluster = parsed.facts.into_iter().map(|(query, answer)| (query, Arc::new(answer))).collect();
        if self.template.is_none() {
            let text = match &file.template_path {
                Some(path) => {
                    read(task, path).map_err(|why| format!("cannot read its template, {path}: {why}"))?
                }
                None => parsed.template,
            };
            let (left, right) = (file.left_delimiter.as_deref(), file.right_delimiter.as_deref());
            let template = Template::parse(&text, left.unwrap_or_default(), right.unwrap_or_default());
            let template = template
                .map_err(|error| error.to_string())?
                .with_error_on_missing_key(file.error_on_missing_key.unwrap_or(true))
                .with_consul_lookups(file.consul_lookups);
            self.template = Some((text, template));
        }
        (self.delivery, self.latest) = (delivery, None);
        Ok(())
    }

    fn answer(&self, query: &Query, template: &str, sources: &mut Sources) -> Option<Arc<Answer>> {
        if is_for_cluster(query, sources) {
            return self.cluster.get(query).cloned();
        }
        let answer = match (query, &mut sources.vault) {
            (Query::Env(name), Some(vault)) if name == "VAULT_TOKEN" => {
                vault.token().map(str::to_owned).map(Answer::Text)
            }
            (Query::Env(name), _) => {
                Ok(sources.variables.get(name).cloned().map_or(Answer::Absent, Answer::Text))
            }
            // The time alone is no reason to render again.
            (Query::Time, _) => return Some(self.facts.get(query).cloned().unwrap_or_else(now)),
            (Query::File(path), _) => read(sources.task, path)
                .map(Answer::Text)
                .map_err(|why| format!("cannot read {}: {why}", named(path, template))),
            (Query::Secret { path, .. } | Query::SecretList(path), Some(vault)) => {
                match vault.answer(query) {
                    Ok(answer) => return Some(answer),
                    Err(why) => Err(format!("cannot read {} from Vault: {why}", named(path, template))),
                }
            }
            _ => Err("it reads Vault, and its task has no vault block".to_owned()),
        };
        Some(Arc::new(answer.unwrap_or_else(Answer::Unavailable)))
    }
}

fn now() -> Arc<Answer> {
    Arc::new(Answer::Text(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string()))
}

/// The names of a node's attributes have dots.
fn is_for_cluster(query: &Query, sources: &Sources) -> bool {
    match query {
        Query::Env(name) => name.contains('.') && !sources.variables.contains_key(name),
        other => !other.is_for_pod(),
    }
}

/// A path that is computed may hold a secret.
fn named<'a>(path: &'a str, template: &str) -> &'a str {
    if template.contains(path) { path } else { "a path that the template computes" }
}

/// A relative path starts in the task's directory, which holds `local/` and `secrets/`, and has `../alloc` beside it.
fn read(task: &TaskPlan, path: &str) -> Result<String, String> {
    let path = path.strip_prefix("../").filter(|rest| rest.starts_with("alloc/")).unwrap_or(path);
    let starts = task.working_directory.iter().map(PathBuf::from).chain([PathBuf::from("/")]);
    let place = starts.into_iter().find_map(|start| task.mounts.place(&start.join(Path::new(path))));
    volumes::read(&place.ok_or("it is in none of the task's own directories")?, LARGEST_FILE)
        .map_err(|error| error.to_string())
}
