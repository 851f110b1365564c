//! The cluster's namespaces.

use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::ListParams};

use crate::{
    Session,
    session::{Error, permitted},
};

/// `None` if the user may not list them.
pub async fn list(session: &Session) -> Result<Option<Vec<String>>, Error> {
    let all = permitted(session.list::<Namespace>(None, &ListParams::default()).await)?;
    Ok(all.map(|all| all.iter().map(ResourceExt::name_any).collect()))
}
