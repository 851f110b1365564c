mod bounds;
mod check;
mod env_file;
mod functions;
mod language;
mod lookups;
mod pod;
mod properties;

use super::*;

/// The one secret value of [`world`]. No message may hold it, in any case.
const SECRET: &str = "zq7xj";

fn entry(service: &str, number: u16, tags: &[&str]) -> ServiceInstance {
    let [high, low] = number.to_be_bytes();
    ServiceInstance {
        id: format!("shop.{service}-{number}"),
        namespace: "shop".to_owned(),
        service: service.to_owned(),
        address: [10, 0, high, low].into(),
        port: 8000 + number,
        tags: tags.iter().map(|tag| tag.to_string()).collect(),
        meta: [("zone".to_owned(), "a".to_owned())].into(),
        is_passing: true,
        is_peer: false,
        datacenter: "dc1".to_owned(),
        node: Some("n1".to_owned()),
        node_id: "id-of-n1".to_owned(),
        job: Some("store".to_owned()),
        alloc_id: format!("alloc-{number}"),
    }
}

fn items(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn world(query: &Query) -> Answer {
    let catalog = [
        ServiceInstance { datacenter: "dc2".to_owned(), ..entry("db", 4, &[]) },
        ServiceInstance { is_passing: false, ..entry("down", 5, &[]) },
        entry("web", 1, &["v1.2", "edge"]),
        entry("web", 2, &["edge"]),
        ServiceInstance { is_passing: false, ..entry("web", 3, &["old"]) },
    ];
    match query {
        Query::Env(name) if name == "PORT" => Answer::Text("80".to_owned()),
        Query::Env(name) if name == "NOMAD_NAMESPACE" => Answer::Text("shop".to_owned()),
        Query::Env(name) if name == "node.datacenter" => Answer::Text("dc1".to_owned()),
        Query::Env(name) if name.ends_with("ip-address") => Answer::Text("10.1.1.1".to_owned()),
        Query::Time => Answer::Text("1717567389".to_owned()),
        Query::Services => Answer::Entries(catalog.into()),
        Query::Service(name) => {
            Answer::Entries(catalog.into_iter().filter(|entry| entry.service == *name).collect())
        }
        Query::Variable(path) if path == "jobs/db" => {
            Answer::Variable { items: items(&[("user", "app"), ("pass", SECRET)]), shared_with: Vec::new() }
        }
        Query::Variable(path) if path == "locked" => Answer::Unavailable("no access to Secrets".to_owned()),
        Query::Keys(path) if path == "app/web" => {
            Answer::Keys { items: items(&[("blank", ""), ("backend", "db")]), secret: BTreeSet::new() }
        }
        Query::Keys(path) if path == "app/db" => Answer::Keys {
            items: items(&[("name", "db"), ("pass", SECRET)]),
            secret: ["pass".to_owned()].into(),
        },
        Query::Secret { path, data } if path == "kv/db" => Answer::Json(serde_json::json!({
            "lease_duration": 60,
            "data": { "pass": SECRET, "written": data },
        })),
        Query::SecretList(path) if path == "kv" => {
            Answer::Json(serde_json::json!({ "data": { "keys": ["db", "app/"] } }))
        }
        Query::File(path) if path == "local/name" => Answer::Text("web".to_owned()),
        _ => Answer::Absent,
    }
}

fn parse(text: &str) -> Result<Template, String> {
    Template::parse(text, "{{", "}}").map_err(|error| error.to_string())
}

/// The last pass, and how many there were.
fn settle(template: &Template, answer: impl Fn(&Query) -> Answer) -> (Pass, usize) {
    let (mut facts, mut passes) = (Facts::new(), 0);
    loop {
        let (pass, known) = (template.render(&facts), facts.len());
        passes += 1;
        for query in &pass.asked {
            facts.entry(query.clone()).or_insert_with(|| Arc::new(answer(query)));
        }
        if facts.len() == known {
            return (pass, passes);
        }
    }
}

fn render(text: &str) -> Result<String, String> {
    settle(&parse(text)?, world).0.result
}

#[track_caller]
fn assert_renders(cases: &[(&str, &str)]) {
    for (text, content) in cases {
        assert_eq!(render(text).as_deref(), Ok(*content), "{text}");
    }
}

#[track_caller]
fn assert_fails(cases: &[(&str, &str)]) {
    for (text, words) in cases {
        let result = render(text).map(|content| fault::excerpt(&content));
        assert!(result.as_ref().is_err_and(|error| error.contains(words)), "{text:.200} gave {result:?}");
    }
}
