//! What a template's `env` function finds: a container's variables, as far as they are known before it starts.

use std::collections::BTreeMap;

use drover_template::Answer;
use k8s_openapi::api::core::v1::{Container, EnvVar};

use crate::{
    spec::rules::{Attribute, Site},
    world::PodView,
};

/// A value, or the reason why it cannot be known.
type Value = Result<String, &'static str>;

pub(super) const NO_ADDRESS: &str =
    "a pod has no address before its volumes are mounted: make the file writable";
const ELSEWHERE: &str = "only the kubelet reads its source: use key or nomadVar";

pub struct Variables<'a> {
    site: Site<'a>,
    values: BTreeMap<String, Value>,
    /// The container takes more variables from sources that we cannot see.
    has_more: bool,
}

impl<'a> Variables<'a> {
    /// `env` is all that the container is given, in order.
    pub fn new(
        pod: &PodView,
        site: Site<'a>,
        container: &Container,
        env: Vec<EnvVar>,
        on_host: bool,
    ) -> Self {
        let host =
            || site.machine.facts.address.map(|address| address.to_string()).ok_or("the node has no address");
        let mut values = BTreeMap::new();
        let mut room = MOST_TEXT;
        for EnvVar { name, value, value_from } in env {
            let field = value_from.map(|source| source.field_ref.map(|field| field.field_path));
            let value = match field.as_ref().map(Option::as_deref) {
                None => expand(value.as_deref().unwrap_or_default(), &values, &mut room),
                Some(Some("metadata.name")) => Ok(pod.meta.key.name.to_string()),
                Some(Some("metadata.namespace")) => Ok(pod.meta.key.namespace().into()),
                Some(Some("metadata.uid")) => Ok(pod.meta.uid.to_string()),
                Some(Some("spec.nodeName")) => Ok(site.machine.meta.key.name.to_string()),
                Some(Some("status.hostIP")) => host(),
                Some(Some("status.podIP")) if on_host => host(),
                Some(Some("status.podIP")) => {
                    pod.address.map(|address| address.to_string()).ok_or(NO_ADDRESS)
                }
                Some(_) => Err(ELSEWHERE),
            };
            values.insert(name, value);
        }
        Self {
            site,
            values,
            has_more: container.env_from.as_ref().is_some_and(|sources| !sources.is_empty()),
        }
    }

    pub fn answer(&self, name: &str) -> Answer {
        let unknown = |why| Answer::Unavailable(format!("the variable {name} cannot be known, since {why}"));
        match (self.values.get(name), name.parse::<Attribute>()) {
            (Some(Ok(value)), _) => Answer::Text(value.clone()),
            (Some(Err(why)), _) => unknown(*why),
            (None, Ok(attribute)) => {
                attribute.of(self.site).map_or(Answer::Absent, |value| Answer::Text(value.into()))
            }
            (None, Err(_)) if self.has_more => {
                unknown("it may come from the container's envFrom: use key or nomadVar")
            }
            (None, Err(_)) => Answer::Absent,
        }
    }
}

/// Of all values together. Each can name the one before it twice, so a few dozen could fill any memory.
const MOST_TEXT: usize = 1 << 20;

/// As the kubelet does it: `$$` is `$`, and `$(NAME)` is an earlier variable, or stays as it is.
fn expand(text: &str, earlier: &BTreeMap<String, Value>, room: &mut usize) -> Value {
    let (mut result, mut rest) = (String::new(), text);
    let mut push = |part: &str| {
        *room = room.checked_sub(part.len()).ok_or("the container's variables are over 1 MiB")?;
        result.push_str(part);
        Ok::<_, &'static str>(())
    };
    let unclosed = text.len() - text.rfind(')').unwrap_or(0);
    while let Some((plain, after)) = rest.split_once('$') {
        push(plain)?;
        let reference = after
            .strip_prefix('(')
            .filter(|rest| rest.len() >= unclosed)
            .and_then(|rest| rest.split_once(')'));
        rest = match reference {
            Some((name, after)) => {
                match earlier.get(name) {
                    Some(value) => push(value.as_deref().map_err(|why| *why)?)?,
                    None => push(&format!("$({name})"))?,
                }
                after
            }
            None => {
                push("$")?;
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    push(rest)?;
    Ok(result)
}
