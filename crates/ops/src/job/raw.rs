//! Reads and writes a Job as the API server holds it, so that a change respells nothing that it does not
//! touch, and keeps the fields of a later release.

use std::collections::BTreeSet;

use drover_api::Job;
use http::{HeaderValue, Request, header::CONTENT_TYPE};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Error, Objection, names};
use crate::{Session, session};

/// The parts of a Job that an operation may change.
const PARTS: [&str; 5] = [
    "/spec",
    "/metadata/labels",
    "/metadata/annotations",
    "/metadata/finalizers",
    "/metadata/ownerReferences",
];
/// How often a change is worked out again because someone else's came first.
pub const TRIES: usize = 5;

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct RawJob(pub Value);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mode {
    Write,
    DryRun,
}

impl RawJob {
    pub async fn find(
        session: &Session,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Self>, session::Error> {
        session.find_as::<Job, Self>(namespace, name).await
    }

    pub async fn create(session: &Session, wanted: &Self, mode: Mode) -> Result<Self, session::Error> {
        let params = PostParams {
            dry_run: mode == Mode::DryRun,
            field_manager: Some(session::FIELD_MANAGER.to_owned()),
        };
        let request = session::requests::<Job>(Some(wanted.text("namespace")));
        session.send(strict(request.create(&params, serde_json::to_vec(&wanted.0)?)?)?).await
    }

    /// Makes the Job what `edit` makes of it, and returns it before and after.
    pub async fn change(
        session: &Session,
        namespace: &str,
        name: &str,
        mode: Mode,
        mut edit: impl FnMut(&Self) -> Result<Self, Error>,
    ) -> Result<(Self, Self), Error> {
        let mut refusal: Option<(Vec<Value>, session::Error)> = None;
        for _ in 0..TRIES {
            let Some(live) = Self::find(session, namespace, name).await? else {
                return Err(session.not_found::<Job>(namespace, name).await.into());
            };
            if !live.0["metadata"]["deletionTimestamp"].is_null() {
                return Err(Error::rejected(name, Objection::Deleting));
            }
            let Some(patch) = live.patch_to(&edit(&live)?) else { return Ok((live.clone(), live)) };
            // A failed precondition has the code of an invalid Job. The same patch again shows that it was not one.
            if let Some((_, error)) = refusal.take_if(|(refused, _)| *refused == patch) {
                return Err(error.into());
            }
            match session.send(patch_request(namespace, name, &patch, mode)?).await {
                Ok(changed) => return Ok((live, changed)),
                Err(error) if matches!(error.code(), Some(409 | 422)) => refusal = Some((patch, error)),
                Err(error) => return Err(error.into()),
            }
        }
        Err(Error::rejected(name, Objection::Contended))
    }

    /// [`Self::change`] for the Job that a user's name stands for. `edit` decides from the typed form.
    pub async fn edit(
        session: &Session,
        name: &str,
        mut edit: impl FnMut(&Job, &mut Self) -> Result<(), Objection>,
    ) -> Result<Job, Error> {
        let edit = |live: &Self| {
            let mut wanted = live.clone();
            edit(&live.job()?, &mut wanted).map_err(|reason| Error::rejected(name, reason))?;
            Ok(wanted)
        };
        let stored_name = names::get(session, name).await?.name_any();
        let (_, changed) =
            Self::change(session, session.namespace(), &stored_name, Mode::Write, edit).await?;
        Ok(changed.job()?)
    }

    pub fn job(&self) -> Result<Job, session::Error> {
        Job::deserialize(&self.0).map_err(|cause| session::Error::Undecodable {
            noun: "job".to_owned(),
            name: self.text("name").to_owned(),
            cause,
        })
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][name].as_str()
    }

    /// `None` removes it.
    pub fn annotate(&mut self, name: &str, value: Option<String>) {
        match value {
            Some(value) => self.0["metadata"]["annotations"][name] = value.into(),
            None => self.remove("annotations", name),
        }
    }

    /// Removes a label or an annotation, and the map with its last entry, as the API server would.
    pub fn remove(&mut self, map: &str, key: &str) {
        let Some(metadata) = self.0["metadata"].as_object_mut() else { return };
        let Some(entries) = metadata.get_mut(map).and_then(Value::as_object_mut) else { return };
        entries.remove(key);
        if entries.is_empty() {
            metadata.remove(map);
        }
    }

    fn text(&self, field: &str) -> &str {
        self.0["metadata"][field].as_str().unwrap_or_default()
    }

    /// A JSON patch that fails if what it was worked out from has changed. A resourceVersion would not do:
    /// during a large rollout the status changes faster than a command can read and write.
    fn patch_to(&self, wanted: &Self) -> Option<Vec<Value>> {
        let mut patch = Vec::new();
        for part in PARTS {
            let (old, new) = (self.0.pointer(part), wanted.0.pointer(part));
            match (old.and_then(Value::as_object), part) {
                // Key by key, so that what others write meanwhile stays.
                (Some(entries), "/metadata/labels" | "/metadata/annotations") => {
                    let added = new.and_then(Value::as_object).into_iter().flat_map(|new| new.keys());
                    for key in BTreeSet::from_iter(entries.keys().chain(added)) {
                        let path = format!("{part}/{}", key.replace('~', "~0").replace('/', "~1"));
                        patch.extend(replacement(&path, entries.get(key), wanted.0.pointer(&path)));
                    }
                }
                _ => patch.extend(replacement(part, old, new)),
            }
        }
        if patch.is_empty() {
            return None;
        }
        let preconditions = ["/metadata/uid", "/metadata/generation"]
            .map(|path| json!({ "op": "test", "path": path, "value": self.0.pointer(path) }));
        Some(preconditions.into_iter().chain(patch).collect())
    }
}

/// The operations that turn one value into another. `None` is an absent value.
fn replacement(path: &str, old: Option<&Value>, new: Option<&Value>) -> Vec<Value> {
    let mut operations = Vec::new();
    if old == new {
        return operations;
    }
    // The generation stands for the spec.
    if path != "/spec" && old.is_none_or(has_one_spelling) {
        operations.push(json!({ "op": "test", "path": path, "value": old }));
    }
    operations.push(match new {
        Some(value) => json!({ "op": "add", "path": path, "value": value }),
        None => json!({ "op": "remove", "path": path }),
    });
    operations
}

/// Whether every JSON encoder writes this alike. The API server tests strings as they are spelt, and its own
/// encoder escapes `&`, `<`, `>` and more, so a test of any other text could never pass.
fn has_one_spelling(value: &Value) -> bool {
    value.to_string().bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"&<>\\".contains(&byte))
}

fn patch_request(
    namespace: &str,
    name: &str,
    patch: &[Value],
    mode: Mode,
) -> Result<Request<Vec<u8>>, session::Error> {
    let params = PatchParams {
        dry_run: mode == Mode::DryRun,
        field_manager: Some(session::FIELD_MANAGER.to_owned()),
        ..PatchParams::default()
    };
    let mut request = session::requests::<Job>(Some(namespace)).patch(name, &params, &Patch::Merge(patch))?;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
    strict(request)
}

/// Older definitions would otherwise drop a field that they do not know, in silence.
fn strict(mut request: Request<Vec<u8>>) -> Result<Request<Vec<u8>>, session::Error> {
    *request.uri_mut() =
        format!("{}&fieldValidation=Strict", request.uri()).parse().map_err(http::Error::from)?;
    Ok(request)
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn a_patch_holds_only_what_changes_and_what_that_was_worked_out_from() {
        let live = RawJob(yaml("{metadata: {uid: u, generation: 3, annotations: {a: b}}, spec: {count: 1}}"));
        assert_eq!(live.patch_to(&live), None);
        let mut wanted = live.clone();
        wanted.annotate("a", None);
        let expected: Vec<Value> = yaml(
            "[{op: test, path: /metadata/uid, value: u}, {op: test, path: /metadata/generation, value: 3}, \
             {op: test, path: /metadata/annotations/a, value: b}, {op: remove, path: /metadata/annotations/a}]",
        );
        assert_eq!(live.patch_to(&wanted), Some(expected));
    }

    #[test]
    fn text_that_the_api_server_would_spell_otherwise_is_never_tested() {
        for text in ["a && b", "<", ">", "\u{2028}", "\u{8}"] {
            let live = RawJob(json!({"metadata": {"annotations": {"x.y/z": text, "other": text}}}));
            let mut wanted = live.clone();
            wanted.annotate("x.y/z", Some("new".to_owned()));
            let change = json!({"op": "add", "path": "/metadata/annotations/x.y~1z", "value": "new"});
            assert_eq!(live.patch_to(&wanted).unwrap()[2..], [change]);
        }
    }
}
