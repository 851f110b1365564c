use drover_api::{NodeSpec, NodeStatus, ServiceRegistrationStatus, labels};
use drover_testkit::{job, machine, secs, yaml};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::*;
use crate::{
    object::Machine,
    time::Moment,
    world::{Access, Document, JobView, NodeView, Object, RegistrationView},
};

/// A world, and the answers that a pod of the namespace `edge` gets from it.
#[derive(Default)]
struct Cluster {
    world: World,
    answers: Answers,
}

fn now() -> Moment {
    Moment(secs(0))
}

/// `place` is `namespace/name`.
fn metadata(place: &str, annotations: &str) -> ObjectMeta {
    let (namespace, name) = place.split_once('/').unwrap();
    yaml(&format!("{{namespace: {namespace}, name: {name}, uid: {place}, annotations: {{{annotations}}}}}"))
}

fn shared_with(entries: &str) -> String {
    format!("{}: '{entries}'", labels::SHARED_WITH)
}

impl Cluster {
    /// Its service has its name.
    fn job(&mut self, place: &str, entries: &str, group: &str) {
        let metadata = metadata(place, &shared_with(entries));
        let spec = job(metadata.name.as_deref().unwrap(), 1, group).spec;
        self.world.put(Object::Job(JobView::new(&metadata, Ok(spec), None, now())), now());
    }

    fn register(&mut self, place: &str, service: &str, entries: &str) {
        let spec = yaml(&format!("{{service: {service}, address: 198.18.0.1, port: 80}}"));
        let (metadata, status) =
            (metadata(place, &shared_with(entries)), ServiceRegistrationStatus::default());
        self.world
            .put(Object::Registration(RegistrationView::new(metadata, Some(spec), status, now())), now());
    }

    /// A Secret with the item `item`.
    fn secret(&mut self, place: &str, label: &str, path: &str, entries: &str) {
        let mut secret: k8s_openapi::api::core::v1::Secret = yaml("{data: {item: dmFsdWU=}}");
        secret.metadata = metadata(place, &format!("{}: '{path}', {}", labels::PATH, shared_with(entries)));
        secret.metadata.labels = Some([(labels::FILES.to_owned(), label.to_owned())].into());
        self.world.put(Object::Secret(Document::of_secret(secret, now())), now());
    }

    fn node(&mut self, name: &str, spec: &str) {
        let (node, spec): (_, NodeSpec) = (machine(name, "{}"), yaml(spec));
        self.world
            .put(Object::Node(NodeView::new(&node.metadata, Ok(spec), NodeStatus::default(), now())), now());
        self.world.put(Object::Machine(Machine::new(node)), now());
    }

    /// Through the cache, so an answer that a change did not drop shows as a wrong one.
    fn ask(&mut self, query: &Query) -> String {
        let touched = self.world.take_touched();
        self.answers.review(&self.world, &touched);
        let words: Vec<_> =
            match &*self.answers.get(&self.world, &Key::new("edge", "pod"), query, View::Current) {
                Answer::Entries(entries) => entries.iter().map(|entry| entry.id.clone()).collect(),
                Answer::Keys { items, .. } => items.keys().cloned().collect(),
                Answer::Paths(paths) => paths.keys().cloned().collect(),
                Answer::Variable { shared_with, .. } => shared_with.clone(),
                Answer::Nodes(nodes) => {
                    nodes.iter().map(|node| format!("{}@{}", node.name, node.datacenter)).collect()
                }
                Answer::Unavailable(why) => vec![why.clone()],
                _ => vec!["absent".to_owned()],
            };
        words.join(" ")
    }
}

fn service(namespace: Option<&str>) -> Query {
    Query::SharedService { namespace: namespace.map(str::to_owned), name: "api".to_owned() }
}

#[test]
fn another_namespaces_service_is_listed_only_while_it_is_shared() {
    let mut cluster = Cluster::default();
    assert_eq!(cluster.ask(&service(None)), "");
    assert!(cluster.ask(&service(Some("farm"))).contains("no other shares it"));
    cluster.register("farm/one", "api", "");
    for (entries, is_shared) in
        [("", false), ("*", false), ("*@edge", true), ("*@other", false), ("web, *@*", true)]
    {
        cluster.job("farm/api", entries, "{}");
        for query in [service(None), service(Some("farm"))] {
            let answer = cluster.ask(&query);
            assert!(
                if is_shared { answer == "farm.one" } else { answer.contains("=*@edge") },
                "{entries}: {answer}"
            );
        }
    }
    cluster.register("rival/two", "api", "*@*");
    assert!(cluster.ask(&service(None)).contains("both share"));
    assert_eq!(cluster.ask(&service(Some("farm"))), "farm.one");
}

#[test]
fn no_other_namespace_can_feed_or_break_a_name_that_the_readers_declares() {
    for entries in ["", "*@*"] {
        let mut cluster = Cluster::default();
        cluster.job("edge/api", "", "{services: [{name: api, port: http, expose: None}]}");
        cluster.register("rival/two", "api", entries);
        assert_eq!(cluster.ask(&service(None)), "");
    }
}

#[test]
fn another_namespaces_variable_is_read_only_while_it_is_shared() {
    let mut cluster = Cluster::default();
    let query = Query::SharedVariable { namespace: "vault".to_owned(), path: "certs".to_owned() };
    cluster.job("edge/gate", "", "{files: [{name: f, path: /f, template: '{{ nomadVar `certs@vault` }}'}]}");
    assert_eq!(cluster.world.review_secrets(), Some(["edge".into(), "vault".into()].into()));
    assert!(cluster.ask(&query).contains("have not been read"));
    cluster.world.set_secret_access(&"vault".into(), Some(Access::Denied));
    assert!(cluster.ask(&query).contains("rbac.secretNamespaces"));
    cluster.world.set_secret_access(&"vault".into(), Some(Access::Granted));
    let absent = cluster.ask(&query);
    for (entries, answer) in
        [("*, gate", &*absent), ("gate@edge, web@other", "gate"), ("*@other", &absent), ("*@*", "*")]
    {
        cluster.secret("vault/certs", "source", "certs", entries);
        assert_eq!(cluster.ask(&query), answer, "{entries}");
    }
}

#[test]
fn a_prefix_finds_the_keys_or_the_variables_of_its_own_namespace() {
    let mut cluster = Cluster::default();
    let (tree, variables) = (Query::Tree("app/".to_owned()), Query::Variables("app".to_owned()));
    assert_eq!([cluster.ask(&tree), cluster.ask(&variables)], ["", ""]);
    for (place, label, path) in [
        ("edge/a", "keys", "app"),
        ("edge/b", "keys", "app/db/pool"),
        ("edge/c", "keys", "apple"),
        ("edge/d", "keys", "/"),
        ("edge/e", "source", "app/login"),
        ("other/f", "keys", "app/other"),
        ("other/g", "source", "app/other"),
    ] {
        cluster.secret(place, label, path, "");
    }
    assert_eq!([cluster.ask(&tree), cluster.ask(&variables)], ["app/db/pool/item app/item", "app/login"]);
    assert_eq!(cluster.ask(&Query::Tree("it".to_owned())), "item");
    assert_eq!(cluster.ask(&Query::Keys(String::new())), "item");
}

#[test]
fn nodes_follow_their_settings() {
    let mut cluster = Cluster::default();
    cluster.node("n2", "{datacenter: a}");
    let one = Query::Node("n2".to_owned());
    assert_eq!([cluster.ask(&Query::Nodes), cluster.ask(&one)], ["n2@a", "n2@a"]);
    cluster.node("n1", "{datacenter: a}");
    cluster.node("n2", "{datacenter: b}");
    assert_eq!([cluster.ask(&Query::Nodes), cluster.ask(&one)], ["n1@a n2@b", "n2@b"]);
}
