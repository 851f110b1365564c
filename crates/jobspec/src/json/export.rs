//! A job in the JSON form that Nomad's API speaks: made from an evaluated file, or completed from what a client sent.

use heck::ToUpperCamelCase;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::{
    field::{BlockShape, Field, Rule, Unset},
    shapes,
};
use crate::{
    finding::Finding,
    tree::{Attribute, Block, Body, Data, Number, Value},
};

/// HCL takes `"2"` for a number and `8080` for a port's label, and Go's clients do not. These keys are no strings.
const NUMBERS: &str = "Attempts CPU Canary Cores Count DiskMB FailuresBeforeCritical FailuresBeforeWarning Gid IOPS \
    Limit MBits Max MaxFileSizeMB MaxFiles MaxParallel MemoryMB MemoryMaxMB Min Percent Priority SecretsMB SizeMB \
    SuccessBeforePassing To Uid Value Weight";
const FLAGS: &str = "AllAtOnce AllowTokenExpiration AutoPromote AutoRevert Chown DisableFile Disabled \
    EnableTagOverride Enabled Env Envvars ErrMissingKey Expose FailOnError GRPCUseTLS GetterInsecure IgnoreCollision \
    IgnoreWarnings Leader Migrate Once PerAlloc PreventRescheduleOnLost ProhibitOverlap ReadOnly RenderTemplates \
    Replace Sidecar Spares Sticky Stop TLSSkipVerify Unlimited";
/// A constraint or an affinity may have one of these as an attribute, in place of `operator` and `value`.
const OPERATORS: &str =
    "distinct_hosts distinct_property regexp semver set_contains set_contains_all set_contains_any version";
/// These hold a list, though the file may have only one.
const LISTS: &str = "Actions Affinities Artifacts Audience Checks Constraints Datacenters Devices DynamicPorts \
    Identities Networks ReservedPorts ScalingPolicies Secrets Services SpreadTarget Spreads TaskGroups Tasks Templates \
    VolumeMounts";

/// A job as Nomad's clients send and read it. It stays a document, since it must come back as it was given.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(transparent)]
pub struct NomadJob(pub Map<String, Json>);

impl NomadJob {
    /// With every key that Nomad has, `null` where the file is silent.
    pub(crate) fn of(job: &Block) -> Result<Self, Finding> {
        let mut body = job.body.clone();
        let id = body.attributes.extract_if(.., |attribute| attribute.name == "id").next();
        group_loose_tasks(&mut body);
        hand_down_vault(&mut body, None);
        let mut object = object(shapes::JOB, &Block { body, ..job.clone() })?;
        let label = object["ID"].clone();
        object
            .entry("Name")
            .and_modify(|name| *name = Some(name.take()).filter(|name| !name.is_null()).unwrap_or(label));
        object.extend(id.map(|id| ("ID".to_owned(), as_text(plain(&id.value)))));
        Ok(Self(object))
    }

    /// With its keys in Nomad's spelling, and its defaults filled in.
    pub fn canonical(&self) -> Self {
        let mut job = canonical(shapes::JOB, &self.0);
        // Without this, the block would pass for the summary that Nomad's server keeps.
        if let Some(Json::Object(update)) = job.get_mut("Update") {
            update
                .entry("HealthCheck")
                .and_modify(|check| *check = check.as_str().unwrap_or("checks").into());
        }
        Self(job)
    }

    /// Keys are matched in any case, as Go does.
    pub fn get(&self, key: &str) -> &Json {
        lookup(&self.0, key)
    }
}

/// A task that stands in the job itself is a group of its own name.
fn group_loose_tasks(job: &mut Body) {
    for block in job.blocks.iter_mut().filter(|block| block.kind == "task") {
        block.body = Body { attributes: Vec::new(), blocks: vec![block.clone()] };
        block.kind = "group".into();
    }
}

/// Only tasks have a `vault` block in JSON, and each gets the nearest.
fn hand_down_vault(body: &mut Body, inherited: Option<&Block>) {
    let own = body.blocks.extract_if(.., |block| block.kind == "vault").last();
    let nearest = own.as_ref().or(inherited);
    for block in &mut body.blocks {
        if block.kind == "group" {
            hand_down_vault(&mut block.body, nearest);
        } else if block.kind == "task" && block.body.blocks.iter().all(|inner| inner.kind != "vault") {
            block.body.blocks.extend(nearest.cloned());
        }
    }
}

fn lookup<'a>(object: &'a Map<String, Json>, key: &str) -> &'a Json {
    object.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map_or(&Json::Null, |(_, value)| value)
}

fn is_among(keys: &str, field: &Field) -> bool {
    keys.split_whitespace().any(|key| key == field.key)
}

fn canonical(shape: BlockShape, given: &Map<String, Json>) -> Map<String, Json> {
    let inner =
        |shape, value: &Json| value.as_object().map_or(Json::Null, |given| canonical(shape, given).into());
    let mut object = Map::new();
    for field in shape {
        let value = match (field.rule, lookup(given, field.key), field.unset) {
            (Rule::Skipped | Rule::Run(_), ..) => Json::Null,
            (_, Json::Null, Unset::Default(default)) => typed(field, default.into()).unwrap_or_default(),
            (Rule::Settings(shape), Json::Null, _) if field.key == "Resources" => {
                canonical(shape, &Map::new()).into()
            }
            (Rule::Blocks(shape) | Rule::Settings(shape), Json::Array(items), _) => {
                items.iter().map(|item| inner(shape, item)).collect()
            }
            (Rule::Blocks(shape) | Rule::Settings(shape), value, _) => inner(shape, value),
            (_, value, _) => value.clone(),
        };
        object.insert(field.key.to_owned(), value);
    }
    object
}

fn object(shape: BlockShape, block: &Block) -> Result<Map<String, Json>, Finding> {
    let mut object: Map<_, _> = shape.iter().map(|field| (field.key.to_owned(), Json::Null)).collect();
    let unknown = |name: &str, span| {
        Finding::refusal(span, format!("`{name}` is not a part of `{}`", block.kind), "check its spelling")
    };
    let is_written = |field: &&Field| !matches!(field.rule, Rule::Label | Rule::Skipped | Rule::Run(_));
    if let Some(field) = shape.iter().find(|field| matches!(field.rule, Rule::Label)) {
        object.insert(field.key.to_owned(), block.labels.first().cloned().into());
    }
    for Attribute { name, value, span } in &block.body.attributes {
        if object.contains_key("Operand") && OPERATORS.split_whitespace().any(|operator| name == operator) {
            let side = if name == "distinct_property" { "LTarget" } else { "RTarget" };
            object.extend([
                ("Operand".to_owned(), name.as_str().into()),
                (side.to_owned(), as_text(plain(value))),
            ]);
            continue;
        }
        let field = shape.iter().filter(is_written).find(|field| field.name() == *name);
        let field = field.ok_or_else(|| unknown(name, span))?;
        let value = typed(field, plain(value));
        let value =
            value.ok_or_else(|| Finding::refusal(span, format!("`{name}` cannot be this"), "correct it"))?;
        object.insert(field.key.to_owned(), value);
    }
    for inner in &block.body.blocks {
        let mut fields = shape.iter().filter(is_written).filter(|field| field.name() == inner.kind);
        let sets = |name| inner.body.attributes.iter().any(|attribute| attribute.name == name);
        // Ports and identities each have two lists.
        let is_second =
            (inner.kind == "port" && !sets("static")) || (inner.kind == "identity" && sets("name"));
        let field = if is_second { fields.next_back() } else { fields.next() };
        let field = field.ok_or_else(|| unknown(&inner.kind, &inner.span))?;
        add_block(field, inner, object.entry(field.key).or_insert(Json::Null))?;
    }
    Ok(object)
}

fn add_block(field: &Field, block: &Block, place: &mut Json) -> Result<(), Finding> {
    let mut value = match field.rule {
        Rule::Blocks(shape) | Rule::Settings(shape) | Rule::Named(shape) => object(shape, block)?,
        Rule::Opaque => document(&block.body, true),
        _ => typed(field, document(&block.body, false).into())
            .and_then(|map| map.as_object().cloned())
            .unwrap_or_default(),
    };
    match (field.rule, place) {
        (Rule::Named(_), Json::Object(all)) => {
            let name = block.labels.first().cloned().unwrap_or_default();
            value.insert("Name".to_owned(), name.clone().into());
            all.insert(name, value.into());
        }
        (Rule::Named(_), place) => {
            *place = Map::new().into();
            add_block(field, block, place)?;
        }
        (Rule::Map, Json::Object(all)) => all.extend(value),
        (_, Json::Array(all)) => all.push(value.into()),
        (_, place @ Json::Null) => {
            *place = if is_among(LISTS, field) { vec![value].into() } else { value.into() }
        }
        _ => return Err(Finding::refusal(&block.span, format!("`{}` is set twice", block.kind), "keep one")),
    }
    Ok(())
}

/// A body whose names have no shape. As in a driver's `config`, a block within it is a list of one.
fn document(body: &Body, is_pascal_case: bool) -> Map<String, Json> {
    let key = |name: &str| if is_pascal_case { name.to_upper_camel_case() } else { name.to_owned() };
    let mut object: Map<_, _> =
        body.attributes.iter().map(|entry| (key(&entry.name), plain(&entry.value))).collect();
    for block in &body.blocks {
        let inner = Json::from(document(&block.body, is_pascal_case));
        match object.get_mut(&key(&block.kind)) {
            Some(Json::Array(all)) => all.push(inner),
            _ => {
                drop(object.insert(key(&block.kind), if is_pascal_case { inner } else { vec![inner].into() }))
            }
        }
    }
    object
}

fn plain(value: &Value) -> Json {
    match &value.data {
        Data::Null => Json::Null,
        Data::Bool(flag) => (*flag).into(),
        Data::Number(Number::Whole(number)) => (*number).into(),
        Data::Number(Number::Real(number)) => (*number).into(),
        Data::Text(text) => text.as_str().into(),
        Data::List(items) => items.iter().map(plain).collect(),
        Data::Object(entries) => {
            Map::from_iter(entries.iter().map(|entry| (entry.name.clone(), plain(&entry.value)))).into()
        }
    }
}

fn as_text(value: Json) -> Json {
    match value {
        Json::Bool(_) | Json::Number(_) => value.to_string().into(),
        Json::Array(items) => items.into_iter().map(as_text).collect(),
        Json::Object(entries) => {
            Map::from_iter(entries.into_iter().map(|(key, value)| (key, as_text(value)))).into()
        }
        other => other,
    }
}

/// The value as the type that Nomad has for the field. `None` if it cannot be one.
fn typed(field: &Field, value: Json) -> Option<Json> {
    Some(match (field.rule, value) {
        (rule, Json::String(text))
            if text.is_empty()
                && (matches!(rule, Rule::Duration) || is_among(NUMBERS, field) || is_among(FLAGS, field)) =>
        {
            Json::Null
        }
        (Rule::Duration, Json::String(text)) => {
            u64::try_from(text.parse::<drover_api::GoDuration>().ok()?.0.as_nanos()).ok()?.into()
        }
        (Rule::Duration, value) => value,
        (Rule::Map, value) if matches!(field.key, "Config" | "Policy") => value,
        (Rule::Attribute, Json::String(text)) if is_among(NUMBERS, field) => text.parse::<i64>().ok()?.into(),
        (Rule::Attribute, Json::String(text)) if is_among(FLAGS, field) => text.parse::<bool>().ok()?.into(),
        (Rule::Attribute, Json::String(text)) if is_among(LISTS, field) => vec![text].into(),
        (Rule::Attribute, value) if is_among(NUMBERS, field) || is_among(FLAGS, field) => value,
        // An identity's `file` is a flag, and a payload's is a name.
        (Rule::Attribute, flag @ Json::Bool(_)) if field.key == "File" => flag,
        (_, value) => as_text(value),
    })
}
