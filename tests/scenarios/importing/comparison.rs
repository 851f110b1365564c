//! Compares an imported Job with Nomad's own reading of the file. It uses none of the importer's code.

use regex::Regex;
use serde_json::Value;

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, str::to_owned)
}

fn texts(value: &Value) -> Vec<String> {
    if value.is_string() { vec![text(value)] } else { items(value).map(text).collect() }
}

fn label(name: &Value) -> String {
    text(name).to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-").trim_matches('-').to_owned()
}

fn named<'a>(mut list: impl Iterator<Item = &'a Value>, name: &str) -> &'a Value {
    list.find(|item| item["name"] == name).unwrap_or(&Value::Null)
}

/// Whether `ours` says what `nomad` does. Where the kubelet reads it, a reference must still be one, to the
/// same variable; elsewhere it may have been filled in.
fn agrees(nomad: &str, ours: &str, is_expanded: bool) -> bool {
    let reference = Regex::new(r"\$\{([-\w.]+)\}").unwrap();
    let (mut pattern, mut done) = (String::new(), 0);
    for found in reference.captures_iter(nomad) {
        let (whole, name) = (found.get(0).unwrap(), &found[1]);
        pattern += &regex::escape(&nomad[done..whole.start()]);
        pattern += &match name {
            "NOMAD_TASK_DIR" => "(/run/drover/task)?/local".to_owned(),
            "NOMAD_SECRETS_DIR" => "(/run/drover/task)?/secrets".to_owned(),
            "NOMAD_ALLOC_DIR" => "(/run/drover)?/alloc".to_owned(),
            _ if !is_expanded => ".+".to_owned(),
            _ if name.contains('.') => r"\$\(\w+\)".to_owned(),
            _ => format!(r"(\$\({}\)|\$\{{{name}\}})", name.replace('-', "_")),
        };
        done = whole.end();
    }
    let ours = if is_expanded { ours.replace("$$", "$") } else { ours.to_owned() };
    Regex::new(&format!("(?s)^{pattern}{}$", regex::escape(&nomad[done..]))).unwrap().is_match(&ours)
}

fn all_agree(nomad: &[String], ours: &[String], is_expanded: bool) -> bool {
    nomad.len() == ours.len() && nomad.iter().zip(ours).all(|(a, b)| agrees(a, b, is_expanded))
}

fn is_process(task: &Value) -> bool {
    ["exec", "raw_exec", "java"].contains(&text(&task["Driver"]).as_str())
}

/// A bridge opens all of a group's ports. Without one, a task must list the port, or be on the node's network.
fn is_open_in_nomad(group: &Value, label: &str) -> bool {
    let opens = |task: &Value| {
        let config = &task["Config"];
        is_process(task)
            || config["network_mode"] == "host"
            || config["host_network"] == true
            || texts(&config["ports"]).iter().any(|listed| listed == label)
            || items(&config["port_map"]).any(|map| !map[label].is_null())
            || items(&task["Resources"]["Networks"]).next().is_some()
    };
    items(&group["Networks"]).any(|network| !["", "host"].contains(&text(&network["Mode"]).as_str()))
        || items(&group["Tasks"]).any(opens)
}

#[derive(Default)]
pub struct Comparison {
    pub compared: usize,
    /// Differences that a warning has announced.
    pub announced: Vec<String>,
    pub silent: Vec<String>,
    findings: String,
}

impl Comparison {
    /// `findings` is what the importer printed.
    pub fn of(nomad: &Value, job: &Value, findings: &str) -> Self {
        let mut comparison = Self { findings: findings.to_owned(), ..Self::default() };
        let spec = &job["spec"];
        comparison.expect(
            items(&nomad["TaskGroups"]).count() == items(&spec["groups"]).count(),
            "the groups",
            None,
        );
        for theirs in items(&nomad["TaskGroups"]) {
            let ours = named(items(&spec["groups"]), &label(&theirs["Name"]));
            let count = theirs["Count"].as_u64().or(theirs["Scaling"]["Min"].as_u64()).unwrap_or(1);
            let is_same = ours["count"].as_u64().or(spec["count"].as_u64()).unwrap_or(1) == count;
            comparison.expect(is_same, &format!("the count of {}", theirs["Name"]), None);
            comparison.ports(theirs, ours);
            comparison.services(theirs, ours);
            items(&theirs["Tasks"]).for_each(|task| comparison.task(task, ours));
        }
        comparison
    }

    /// `excuse` is a part of the warning that would announce the difference.
    fn expect(&mut self, is_same: bool, what: &str, excuse: Option<&str>) {
        self.compared += 1;
        if !is_same {
            let is_announced = excuse.is_some_and(|excuse| self.findings.contains(excuse));
            if is_announced { &mut self.announced } else { &mut self.silent }.push(what.to_owned());
        }
    }

    fn ports(&mut self, theirs: &Value, ours: &Value) {
        let tasks = || items(&theirs["Tasks"]);
        let networks =
            items(&theirs["Networks"]).chain(tasks().flat_map(|task| items(&task["Resources"]["Networks"])));
        for port in networks
            .flat_map(|network| items(&network["ReservedPorts"]).chain(items(&network["DynamicPorts"])))
        {
            let name = text(&port["Label"]);
            let found = named(items(&ours["ports"]), &name);
            let number = |value: &Value| text(value).parse::<u16>().ok().filter(|&number| number > 0);
            let mapped = tasks()
                .flat_map(|task| items(&task["Config"]["port_map"]))
                .find_map(|map| number(&map[&name]));
            let (host, to) = (number(&port["Value"]), number(&port["To"]).or(mapped));
            if !is_open_in_nomad(theirs, &name) {
                let is_closed =
                    !found["to"].is_null() && found["static"].is_null() && found["dynamic"].is_null();
                self.expect(is_closed, &format!("the unlisted port {name}"), None);
                continue;
            }
            let is_published = found["alsoUDP"] == true
                && number(&found["static"]) == host
                && (found["dynamic"] == true) == host.is_none();
            self.expect(is_published, &format!("the port {name}"), Some("stands for the port"));
            let is_mapped = number(&found["to"]).or(host) == to.or(host);
            let excuse = if found.is_null() { "stands for the port" } else { "`to` is left out" };
            self.expect(is_mapped, &format!("the `to` of the port {name}"), Some(excuse));
        }
    }

    fn services(&mut self, theirs: &Value, ours: &Value) {
        let of_tasks = items(&theirs["Tasks"]).flat_map(|task| items(&task["Services"]));
        let mut unmatched: Vec<_> = items(&ours["services"]).collect();
        for service in items(&theirs["Services"]).chain(of_tasks) {
            let (name, port) = (text(&service["Name"]), text(&service["PortLabel"]));
            let position = unmatched.iter().position(|ours| {
                let registered = ours.get("registerAs").unwrap_or(&ours["name"]);
                let is_named =
                    name.is_empty() || name.contains("${") || *registered == label(&service["Name"]);
                let is_on_port = ours["port"] == port || port.is_empty() || port.parse::<u16>().is_ok();
                is_named && is_on_port && all_agree(&texts(&service["Tags"]), &texts(&ours["tags"]), false)
            });
            let is_found = position.map(|position| unmatched.remove(position)).is_some();
            self.expect(is_found, &format!("the service {name:?}"), Some("is renamed to"));
        }
        self.expect(unmatched.is_empty(), "services that Nomad lacks", Some("is renamed to"));
    }

    fn task(&mut self, task: &Value, group: &Value) {
        let (pod, config, name) = (&group["template"]["spec"], &task["Config"], label(&task["Name"]));
        let container = named(items(&pod["containers"]).chain(items(&pod["initContainers"])), &name);
        let image = text(&config["image"]);
        let image = image.split_once("://").map_or(&*image, |(_, rest)| rest);
        self.expect(agrees(image, &text(&container["image"]), false), &format!("the image of {name}"), None);

        let (command, args) = (texts(&container["command"]), texts(&container["args"]));
        let is_same = if task["Driver"] == "java" {
            let given = texts(&config["args"]);
            command == ["java"] && all_agree(&given, &args[args.len().saturating_sub(given.len())..], true)
        } else if is_process(task) {
            // A program in the task's directory may have got its whole path.
            let (given, program) = (text(&config["command"]), command.concat());
            (agrees(&given, &program, true)
                || program.ends_with(&format!("/{}", given.trim_start_matches("./"))))
                && all_agree(&texts(&config["args"]), &args, true)
        } else {
            all_agree(&texts(&config["entrypoint"]), &command, true)
                && all_agree(&[texts(&config["command"]), texts(&config["args"])].concat(), &args, true)
        };
        self.expect(is_same, &format!("the arguments of {name}"), None);

        let env = task["Env"].as_object().cloned().unwrap_or_default();
        for (key, value) in &env {
            let given = named(items(&container["env"]), key);
            let line = format!("{key}={value}\n");
            let is_same = if given.is_null() {
                items(&group["files"])
                    .any(|file| file["env"] == true && text(&file["template"]).contains(&line))
            } else {
                agrees(&text(value), &text(&given["value"]), true)
            };
            self.expect(is_same, &format!("{key} of {name}"), None);
        }
        let is_expected =
            |key: &String| env.contains_key(key) || key.starts_with("NOMAD_") || key.starts_with("DROVER_");
        let adds_none =
            items(&container["env"]).map(|variable| text(&variable["name"])).all(|key| is_expected(&key));
        self.expect(adds_none, &format!("variables of {name} that Nomad lacks"), None);
    }
}

#[test]
fn a_reference_agrees_only_with_the_same_reference() {
    assert!(agrees("$$ ${A}:${NOMAD_TASK_DIR}", "$$$ $(A):/local", true));
    assert!(!agrees("${A}", "$(B)", true) && !agrees("a", "b", false) && !agrees("${A}x", "$(A)", true));
}
