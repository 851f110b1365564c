//! Asks the API server whether the user may install Drover, or whether its controller may do its work.

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SubjectAccessReview, SubjectAccessReviewStatus,
};
use kube::api::PostParams;
use serde::Deserialize;
use serde_json::json;

use super::{Check, Finding, install::Install, some_of};
use crate::{
    Session,
    session::{Error, requests},
};

/// A resource as `NAME[/SUBRESOURCE].GROUP`, and the verbs on it.
type Rule = (&'static str, &'static str);

const TO_INSTALL: [Rule; 8] = [
    ("customresourcedefinitions.apiextensions.k8s.io", "create"),
    ("clusterroles.rbac.authorization.k8s.io", "create escalate bind"),
    ("clusterrolebindings.rbac.authorization.k8s.io", "create"),
    ("rolebindings.rbac.authorization.k8s.io", "create"),
    ("validatingadmissionpolicies.admissionregistration.k8s.io", "create"),
    ("flowschemas.flowcontrol.apiserver.k8s.io", "create"),
    ("deployments.apps", "create"),
    ("namespaces", "create"),
];

/// As the chart grants them in the whole cluster.
const TO_CONTROL: [Rule; 20] = [
    ("jobs.drover.dev", "get list watch create delete"),
    ("nodes.drover.dev", "get list watch create patch delete"),
    ("serviceregistrations.drover.dev", "get list watch create update delete"),
    ("jobs/status.drover.dev", "update"),
    ("nodes/status.drover.dev", "update"),
    ("serviceregistrations/status.drover.dev", "update"),
    ("nodes", "get list watch"),
    ("pods", "get list watch create patch delete"),
    ("pods/eviction", "create"),
    ("pods/resize", "patch"),
    ("services", "get list watch create update delete"),
    ("endpointslices.discovery.k8s.io", "list watch create update delete"),
    ("configmaps", "list watch create update patch delete"),
    ("tokenreviews.authentication.k8s.io", "create"),
    ("priorityclasses.scheduling.k8s.io", "list watch"),
    ("persistentvolumeclaims", "list watch"),
    ("persistentvolumes", "list watch"),
    ("controllerrevisions.apps", "get list watch create update patch delete"),
    ("events.events.k8s.io", "create"),
    ("events", "list"),
];
const LEASES: &str = "leases.coordination.k8s.io";

pub async fn to_install(session: &Session) -> Result<Finding, Error> {
    let lacking = lacking(session, None, TO_INSTALL.into_iter().flat_map(each_verb)).await?;
    if lacking.is_empty() {
        return Ok(Check::Rights.ok("you may install the chart"));
    }
    Ok(Check::Rights.problem(
        format!("you may not {}", some_of(&lacking)),
        "Helm would stop halfway.",
        "Have a cluster administrator install the chart.",
    ))
}

pub async fn of_controller(session: &Session, install: &Install) -> Result<Finding, Error> {
    let mut rules = Vec::from(TO_CONTROL);
    rules.extend(install.flag("preemption").map(|_| ("poddisruptionbudgets.policy", "list watch")));
    rules.extend(install.flag("vault-address").map(|_| ("serviceaccounts", "get create")));
    let mut rights = Vec::from_iter(rules.into_iter().flat_map(each_verb));
    for (namespace, name, verbs) in [
        ("kube-node-lease", None, "get list watch"),
        (&*install.namespace, None, "create"),
        (&*install.namespace, Some(install.lease_name()), "get update"),
    ] {
        let (namespace, name) = (Some(namespace.to_owned()), name.map(str::to_owned));
        let place = |right| ResourceAttributes { namespace: namespace.clone(), name: name.clone(), ..right };
        rights.extend(each_verb((LEASES, verbs)).map(place));
    }
    let account = install.pod.service_account_name.as_deref().unwrap_or("default");
    let lacking = lacking(session, Some((&install.namespace, account)), rights).await?;
    if lacking.is_empty() {
        return Ok(
            Check::Rights.ok(format!("the service account {account} has all that the controller needs"))
        );
    }
    Ok(Check::Rights.problem(
        format!("the service account {account} may not {}", some_of(&lacking)),
        "The controller does not start without its watches, and whatever needs a missing write waits.",
        "Upgrade the release with rbac.create=true, or grant what docs/security.md lists.",
    ))
}

fn each_verb((target, verbs): Rule) -> impl Iterator<Item = ResourceAttributes> {
    let (resource, group) = target.split_once('.').unwrap_or((target, ""));
    let (resource, subresource) =
        resource.split_once('/').map_or((resource, None), |(own, under)| (own, Some(under)));
    verbs.split(' ').map(move |verb| ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(group.to_owned()),
        resource: Some(resource.to_owned()),
        subresource: subresource.map(str::to_owned),
        ..ResourceAttributes::default()
    })
}

/// Those of the rights that a service account, or else the user, does not have.
async fn lacking(
    session: &Session,
    account: Option<(&str, &str)>,
    rights: impl IntoIterator<Item = ResourceAttributes>,
) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Reviewed {
        status: SubjectAccessReviewStatus,
    }
    let review = async |right: ResourceAttributes| {
        let (requests, spec) = match account {
            None => (requests::<SelfSubjectAccessReview>(None), json!({"resourceAttributes": right})),
            Some((namespace, name)) => {
                let groups = [
                    "system:authenticated",
                    "system:serviceaccounts",
                    &format!("system:serviceaccounts:{namespace}"),
                ];
                let user = format!("system:serviceaccount:{namespace}:{name}");
                (
                    requests::<SubjectAccessReview>(None),
                    json!({"resourceAttributes": right, "user": user, "groups": groups}),
                )
            }
        };
        let request = requests.create(&PostParams::default(), serde_json::to_vec(&json!({"spec": spec}))?)?;
        let is_allowed = session.send::<Reviewed>(request).await?.status.allowed;
        let resource = Vec::from_iter(right.resource.into_iter().chain(right.subresource)).join("/");
        let group = right
            .group
            .filter(|group| !group.is_empty())
            .map(|group| format!(".{group}"))
            .unwrap_or_default();
        Ok::<_, Error>((!is_allowed).then(|| format!("{} {resource}{group}", right.verb.unwrap_or_default())))
    };
    let mut lacking = Vec::new();
    for some in Vec::from_iter(rights).chunks(8) {
        lacking.extend(try_join_all(some.iter().cloned().map(&review)).await?.into_iter().flatten());
    }
    Ok(lacking)
}
