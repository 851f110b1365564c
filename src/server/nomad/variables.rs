//! Variables. They are Secrets, so each request goes to the API server with its caller's own credentials.

use std::collections::BTreeMap;

use axum::{
    body::Body,
    extract::Path,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use drover_ops::{
    session,
    variable::{self, Error, Variable},
};
use serde::Serialize;

use super::views::{Indexes, nanoseconds};
use crate::server::{
    call::{Call, Listed},
    params::PAGING,
    reply::ApiError,
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct View {
    namespace: String,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    indexes: Indexes,
    create_time: i64,
    modify_time: i64,
}

impl View {
    fn of(variable: Variable, with_items: bool) -> Self {
        let Variable { namespace, path, items, index, created } = variable;
        let (indexes, time) = (Indexes { create_index: index, modify_index: index }, nanoseconds(created));
        Self {
            namespace,
            path,
            items: with_items.then_some(items),
            indexes,
            create_time: time,
            modify_time: time,
        }
    }
}

impl Listed for View {
    fn id(&self) -> &str {
        &self.path
    }

    fn namespace(&self) -> Option<&str> {
        Some(&self.namespace)
    }
}

pub async fn list(call: Call) -> Result<Response, ApiError> {
    call.params.only(&[PAGING])?;
    let all = variable::list(&call.session, call.params.namespace.as_deref(), &call.params.prefix).await?;
    let index = all.iter().map(|variable| variable.index).max().unwrap_or(1);
    call.page(all.into_iter().map(|variable| View::of(variable, false)).collect(), None, index)
}

pub async fn read(call: Call, Path(path): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    call.namespace()?;
    match variable::get(&call.session, &path).await {
        Err(Error::Session(session::Error::NotFound(_))) => Err(ApiError::NotFound("variable not found")),
        result => whole(&call, result?),
    }
}

pub async fn put(mut call: Call, Path(path): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[&["cas"]])?;
    let mut fields = call.fields(body).await?;
    let (items, namespace): (_, String) = (fields.take("Items")?, fields.take("Namespace")?);
    fields.finish(&["Path", "CreateIndex", "ModifyIndex", "CreateTime", "ModifyTime"])?;
    if namespace.is_empty() || namespace == "default" {
        call.namespace()?;
    } else {
        call.move_to(&namespace)?;
    }
    match variable::put(&call.session, &path, &items, call.params.number("cas")?).await {
        Err(Error::Conflict { .. }) => conflict(&call, &path).await,
        result => whole(&call, result?),
    }
}

pub async fn purge(call: Call, Path(path): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[&["cas"]])?;
    call.namespace()?;
    match variable::purge(&call.session, &path, call.params.number("cas")?).await {
        Err(Error::Conflict { .. }) => conflict(&call, &path).await,
        result => Ok(result.map(|()| StatusCode::NO_CONTENT.into_response())?),
    }
}

fn whole(call: &Call, variable: Variable) -> Result<Response, ApiError> {
    let index = variable.index;
    call.reply(&View::of(variable, true), index)
}

/// The reply has the variable as it is, or an empty one if there is none.
async fn conflict(call: &Call, path: &str) -> Result<Response, ApiError> {
    let namespace = call.session.namespace().to_owned();
    let none = Variable { namespace, path: path.to_owned(), items: BTreeMap::new(), index: 0, created: None };
    let current = variable::get(&call.session, path).await.unwrap_or(none);
    Ok((StatusCode::CONFLICT, whole(call, current)?).into_response())
}
