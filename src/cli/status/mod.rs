//! `drover status`: the cluster at a glance. It shows as much as the user may read.

pub mod leader;
mod view;

use drover_api::{Job, Node, ServiceRegistration};
use kube::api::ListParams;

use self::view::{Jobs, Nodes, Overview, Services};
use super::{Connect, Error, Exit, Session, node, output::Output, service, session::Kind};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Look in every namespace [default, unless --namespace or NOMAD_NAMESPACE names one]
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// The controller's --lease-name
    #[arg(long, value_name = "NAME", default_value = "drover")]
    lease_name: String,

    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let session = connect.open_anywhere().await?;
    let named = connect.named_namespace()?;
    let namespace = named.as_deref().filter(|_| !args.all_namespaces);
    let jobs = permitted(widest::<Job>(&session, namespace).await)?;
    let registrations = permitted(widest::<ServiceRegistration>(&session, namespace).await)?;
    let nodes = match permitted(session.list::<Node>(None, &ListParams::default()).await)? {
        Some(nodes) => {
            Some(node::view::read(&session, &nodes).await?.into_iter().map(|(it, _)| it).collect())
        }
        None => None,
    };
    let leader = leader::find(&session, &args.lease_name).await?;
    if jobs.is_none() && registrations.is_none() && nodes.is_none() && leader.is_forbidden() {
        let namespace = session.namespace();
        return Err(Error::new(format!(
            "reading Drover's resources is forbidden to you, in the cluster and in namespace {namespace}"
        )));
    }
    let overview = Overview {
        server: session.server().to_owned(),
        leader,
        nodes: nodes.map(Nodes::of),
        jobs: jobs.map(|(jobs, namespace)| Jobs::of(&jobs, namespace)),
        services: registrations.map(|(all, namespace)| Services::of(service::summarize(&all), namespace)),
    };
    args.output.show(&overview, |it| it.page(session.now()))?;
    Ok(Exit::Success)
}

fn permitted<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == Some(403) => Ok(None),
        result => result.map(Some),
    }
}

/// The objects, and the namespace that they are limited to: the user's own, if the rest is forbidden.
async fn widest<K: Kind>(
    session: &Session,
    namespace: Option<&str>,
) -> Result<(Vec<K>, Option<String>), Error> {
    let list = async |namespace: Option<&str>| {
        Ok((session.list(namespace, &ListParams::default()).await?, namespace.map(str::to_owned)))
    };
    match list(namespace).await {
        Err(Error::Api(status)) if status.code == 403 && namespace.is_none() => {
            list(Some(session.namespace())).await
        }
        result => result,
    }
}
