//! A gateway's faults strike its own client, in the way that each promises.

use std::pin::pin;

use drover_lab::{Gateway, Identity, Lab, Requests, Result, eventually, secs};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use kube::config::Kubeconfig;
use kube::{Api, Config};
use tokio::time::timeout;

#[tokio::test]
async fn gateways_fail_on_demand() -> Result<()> {
    let lab = Lab::simulated(0).start().await?;
    let gateway = lab.gateway("alice").await;
    writes_go_astray(&lab, &gateway).await;
    watches_freeze(&gateway).await;
    a_black_hole_swallows_connections(&lab, &gateway).await;
    identities_have_only_their_rights(&lab).await;
    Ok(())
}

async fn writes_go_astray(lab: &Lab, gateway: &Gateway) {
    let (maps, mark) = (config_maps(gateway).await, lab.mark());

    gateway.refuse(Requests::writes().path("/configmaps").first(1), 403);
    assert!(matches!(create(&maps, "refused").await, Err(kube::Error::Api(status)) if status.is_forbidden()));

    gateway.lose_replies(Requests::writes().first(1));
    assert!(create(&maps, "lost").await.is_err());

    let hold = gateway.hold(Requests::writes());
    assert!(timeout(secs(1), create(&maps, "held")).await.is_err());
    assert_eq!((hold.hits(), maps.get_opt("held").await.unwrap()), (1, None));
    hold.lift();

    eventually("the audit log has what arrived", secs(10), async || {
        let writes = lab.writes_by(gateway.user(), mark);
        let seen: Vec<_> = writes.iter().map(|write| (&*write.name, write.code)).collect();
        (seen == [("lost", 201), ("held", 201)]).then_some(()).ok_or(format!("{writes:#?}"))
    })
    .await;
}

async fn watches_freeze(gateway: &Gateway) {
    let maps = config_maps(gateway).await;
    let version = maps.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    let mut events = pin!(maps.watch(&Default::default(), &version).await.unwrap());

    let freeze = gateway.freeze(Requests::watches().path("/configmaps"));
    create(&maps, "frozen").await.unwrap();
    assert!(timeout(secs(1), events.next()).await.is_err());
    freeze.lift();
    assert!(matches!(timeout(secs(10), events.next()).await, Ok(Some(Ok(_)))));

    gateway.black_hole();
    gateway.heal_new_connections();
    create(&config_maps(gateway).await, "unheard").await.unwrap();
    assert!(timeout(secs(1), events.next()).await.is_err(), "the old connection neither speaks nor closes");
}

async fn a_black_hole_swallows_connections(lab: &Lab, gateway: &Gateway) {
    gateway.black_hole();
    let kubectl = lab.run("kubectl", lab.tools().path("kubectl"), gateway, &["get", "--raw=/readyz"]);
    assert!(timeout(secs(1), config_maps(gateway).await.get("held")).await.is_err());
    assert!(kubectl.usage().threads > 0);
    gateway.heal();
    assert!(kubectl.wait(secs(30)).await.success(), "{}", kubectl.log());
}

async fn identities_have_only_their_rights(lab: &Lab) {
    lab.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}").await.unwrap();
    let gateway =
        lab.gateway(Identity::ServiceAccount { namespace: "default", name: "robot", pod: None }).await;
    let error = create(&config_maps(&gateway).await, "forbidden").await.unwrap_err();
    assert!(error.to_string().contains(gateway.user()), "{error}");
}

async fn config_maps(gateway: &Gateway) -> Api<ConfigMap> {
    let file = Kubeconfig::read_from(gateway.kubeconfig()).unwrap();
    let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
    config.proxy_url = None;
    Api::default_namespaced(config.try_into().unwrap())
}

async fn create(maps: &Api<ConfigMap>, name: &str) -> kube::Result<ConfigMap> {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..Default::default() };
    maps.create(&Default::default(), &ConfigMap { metadata, ..Default::default() }).await
}
