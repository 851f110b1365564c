//! Drover's side: the template engine, set as for an imported job, and answered from `world.json`.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use drover_template::{Answer, Facts, Node, Query, ServiceInstance, Template, pattern, spelling};
use regex::Regex;
use serde::Deserialize;

/// What each regular expression searches.
pub const SUBJECT: &str = "aab Ab_1 a{b a{,2} a{1 a{01} a{1, 2} ${x} [a] a.{ x-y.z &~ éαβ\t/:\"'# <>\nz";
pub const REPLACEMENT: &str = "<$0>";

type Items = BTreeMap<String, String>;

#[derive(Deserialize)]
pub struct World {
    pub env: Items,
    pub keys: Items,
    pub variables: BTreeMap<String, Items>,
    pub nodes: Vec<Machine>,
    pub consul: Vec<Instance>,
    pub nomad: Vec<Instance>,
}

#[derive(Deserialize)]
pub struct Machine {
    pub name: String,
    pub address: IpAddr,
    pub meta: Items,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Instance {
    pub id: String,
    pub service: String,
    pub node: String,
    pub port: u16,
    pub tags: Vec<String>,
    pub meta: Items,
    pub passing: bool,
}

pub fn world() -> World {
    serde_json::from_str(include_str!("fixtures/world.json")).expect("the fixture should be readable")
}

impl World {
    pub fn machine(&self, name: &str) -> &Machine {
        self.nodes.iter().find(|node| node.name == name).expect("the fixture should have the node")
    }

    fn answer(&self, query: &Query) -> Answer {
        let keys = |items| Answer::Keys { items, secret: BTreeSet::new() };
        let all_keys = self.keys.clone().into_iter();
        match query {
            Query::Env(name) => match name.as_str() {
                "NOMAD_NAMESPACE" => Answer::Text("default".to_owned()),
                "node.datacenter" => Answer::Text("dc1".to_owned()),
                "node.unique.name" => Answer::Text("n1".to_owned()),
                _ => self.env.get(name).cloned().map_or(Answer::Absent, Answer::Text),
            },
            Query::Time => Answer::Text("1717567389".to_owned()),
            Query::Keys(wanted) => {
                let items = all_keys.filter_map(|(whole, value)| {
                    let (path, name) = whole.rsplit_once('/').unwrap_or(("", &whole));
                    (path == wanted).then(|| (name.to_owned(), value))
                });
                keys(items.collect())
            }
            Query::Tree(prefix) => keys(all_keys.filter(|(path, _)| path.starts_with(prefix)).collect()),
            Query::Variable(path) => match self.variables.get(path) {
                Some(items) => Answer::Variable { items: items.clone(), shared_with: Vec::new() },
                None => Answer::Absent,
            },
            Query::Variables(prefix) => {
                let paths = self.variables.keys().filter(|path| path.starts_with(prefix));
                Answer::Paths(paths.map(|path| (path.clone(), Vec::new())).collect())
            }
            Query::Services => Answer::Entries(self.instances().collect()),
            Query::Service(name) => {
                Answer::Entries(self.instances().filter(|entry| entry.service == *name).collect())
            }
            Query::Nodes => Answer::Nodes(self.nodes().collect()),
            Query::Node(name) => Answer::Nodes(self.nodes().filter(|node| node.name == *name).collect()),
            _ => Answer::Absent,
        }
    }

    fn instances(&self) -> impl Iterator<Item = ServiceInstance> {
        self.consul.iter().chain(&self.nomad).map(|instance| ServiceInstance {
            id: instance.id.clone(),
            namespace: "default".to_owned(),
            service: spelling::exact(&instance.service),
            address: self.machine(&instance.node).address,
            port: instance.port,
            tags: instance.tags.clone(),
            meta: instance.meta.clone(),
            is_passing: instance.passing,
            is_peer: false,
            datacenter: "dc1".to_owned(),
            node: Some(instance.node.clone()),
            node_id: String::new(),
            job: Some("provider".to_owned()),
            alloc_id: String::new(),
        })
    }

    fn nodes(&self) -> impl Iterator<Item = Node> {
        self.nodes.iter().map(|node| Node {
            name: node.name.clone(),
            id: String::new(),
            address: Some(node.address),
            datacenter: "dc1".to_owned(),
            meta: node.meta.clone(),
        })
    }
}

/// The template, if the importer would take it.
pub fn checked(text: &str) -> Result<Template, String> {
    let template = Template::parse(text, "", "").map_err(|error| error.to_string())?;
    let template = template.with_error_on_missing_key(false).with_consul_lookups(true);
    template.check().map_err(|error| error.to_string())?;
    Ok(template)
}

pub fn render(text: &str) -> Result<String, String> {
    let (template, world, mut facts) = (checked(text)?, world(), Facts::new());
    loop {
        let pass = template.render(&facts);
        if pass.asked.iter().all(|query| facts.contains_key(query)) {
            return pass.result;
        }
        facts.extend(pass.asked.into_iter().map(|query| (query.clone(), Arc::new(world.answer(&query)))));
    }
}

/// Tries the pattern as a job file's function does, and in a template. A template may be refused for a pattern
/// that has two readings.
pub fn agrees_on_pattern(source: &str, in_nomad: Option<&str>) -> Result<(), String> {
    let regex = pattern::from_go(source).ok().and_then(|spelt| Regex::new(&spelt).ok());
    let in_job_file = regex.map(|regex| regex.replace_all(SUBJECT, REPLACEMENT).into_owned());
    let in_template = render(&format!("{{{{ regexReplaceAll `{source}` `{REPLACEMENT}` `{SUBJECT}` }}}}"));
    let is_ambiguous = in_template.as_ref().is_err_and(|error| error.contains("Go would read it otherwise"));
    if in_job_file.as_deref() == in_nomad && (is_ambiguous || in_template.as_deref().ok() == in_nomad) {
        return Ok(());
    }
    Err(format!("{in_job_file:?} in a job file and {in_template:?} in a template"))
}
