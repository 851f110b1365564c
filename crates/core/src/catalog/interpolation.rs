//! Fills in `${NAME}` in the name, the tags and the meta of a service that asks for it.

use std::collections::BTreeMap;

use drover_api::{Service, ServiceRegistrationSpec};

use crate::{
    object::Instance,
    spec::{
        TaskGroup,
        rules::{Attribute, Site},
    },
    task_env,
    world::{JobView, PodView, World},
};

/// Past the limit of a tag in any encoding, so the API server refuses the registration and the Job says why.
const TOO_LONG: usize = 4 * 1024;

/// What the names stand for in one pod.
pub struct Values<'a> {
    site: Site<'a>,
    variables: BTreeMap<String, String>,
}

impl<'a> Values<'a> {
    /// `None` until the pod's node is known, since a consumer must not see a tag half made.
    pub fn of(
        world: &'a World,
        job: &JobView,
        task_group: &TaskGroup,
        pod: &PodView,
        instance: &Instance,
        service: &Service,
    ) -> Option<Self> {
        let site = world.site(pod.node.as_ref()?)?;
        let mut variables: BTreeMap<String, String> = BTreeMap::new();
        if let Some(container) = &service.container {
            variables.insert("NOMAD_TASK_NAME".to_owned(), container.clone());
        }
        for variable in task_env::shared(job, task_group, instance, site) {
            let field = variable.value_from.and_then(|source| source.field_ref).map(|field| field.field_path);
            let value = match (variable.value, field.as_deref()) {
                (Some(text), _) => expand(&text, &variables),
                (None, Some("status.hostIP")) => pod.host_address?.to_string(),
                (None, _) => pod.address?.to_string(),
            };
            variables.insert(variable.name, value);
        }
        Some(Self { site, variables })
    }

    pub fn fill(&self, spec: &mut ServiceRegistrationSpec) {
        for text in spec.tags.iter_mut().chain(spec.meta.values_mut()).chain([&mut spec.service]) {
            let mut parts = text.split("${");
            let mut filled = parts.next().unwrap_or_default().to_owned();
            for part in parts {
                match part.split_once('}').and_then(|(name, rest)| Some((self.value(name)?, rest))) {
                    Some((value, rest)) if filled.len() <= TOO_LONG => filled.extend([&value, rest]),
                    _ => filled.extend(["${", part]),
                }
            }
            *text = filled;
        }
    }

    fn value(&self, name: &str) -> Option<String> {
        let attribute =
            || Some(name.parse::<Attribute>().ok()?.of(self.site).unwrap_or_default().into_owned());
        self.variables.get(name).cloned().or_else(attribute)
    }
}

/// Each of Drover's own values is either escaped text or has one reference, to an address.
fn expand(text: &str, earlier: &BTreeMap<String, String>) -> String {
    let reference = text.split_once("$(").filter(|_| !text.contains("$$")).and_then(|(before, rest)| {
        let (name, after) = rest.split_once(')')?;
        Some(format!("{before}{}{after}", earlier.get(name)?))
    });
    reference.unwrap_or_else(|| text.replace("$$", "$"))
}
