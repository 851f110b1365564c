use std::time::Duration;

use axum::http::{Uri, header::DATE};
use drover_testkit::yaml;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, api::ListParams};

use super::*;

/// A session with a server whose clock stands in 2001, and which answers each URI with this YAML as JSON.
pub async fn session_with(answer: fn(&str) -> &'static str) -> Session {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = axum::Router::new().fallback(move |uri: Uri| async move {
        let body: serde_json::Value = yaml(answer(uri.to_string().trim_end_matches('?')));
        ([(DATE, "Sun, 09 Sep 2001 01:46:40 GMT")], body.to_string())
    });
    tokio::spawn(async { axum::serve(listener, server).await });
    Session::new(kube::Config::new(url.parse().unwrap()), Duration::from_secs(60)).unwrap()
}

#[tokio::test]
async fn a_list_has_every_page_but_no_broken_object_and_sets_the_clock() {
    let session = session_with(|uri| match uri.contains("continue=more") {
        false => {
            "{metadata: {continue: more}, items: [{metadata: {name: a}}, {metadata: {name: b}, data: 1}]}"
        }
        true => "{metadata: {}, items: [{metadata: {name: c}}]}",
    })
    .await;
    let all = session.list::<ConfigMap>(None, &ListParams::default()).await.unwrap();
    assert_eq!(all.iter().map(ResourceExt::name_any).collect::<Vec<_>>(), ["a", "c"]);
    assert!(session.now().to_string().starts_with("2001-09-09"));
}

fn parsed(line: &str) -> Result<Cli, clap::Error> {
    parse(grammar(), ["drover"].into_iter().chain(line.split(' ')))
}

#[test]
fn no_two_flags_clash() {
    grammar().debug_assert();
}

#[test]
fn connection_flags_may_stand_anywhere_and_the_last_wins() {
    for line in [
        "-n shop alloc status web",
        "alloc -n shop status web",
        "alloc status web --namespace=shop",
        "-n blog alloc status -nshop",
        "alloc exec web -n shop ls -n blog",
        "alloc exec -it -n shop web -- ls -n blog",
    ] {
        assert_eq!(parsed(line).map(|it| it.connect.namespace).unwrap().as_deref(), Some("shop"), "{line}");
    }
}

#[test]
fn the_controller_keeps_its_own_flags_and_ignores_none_of_the_others() {
    assert!(parsed("controller --kubeconfig file --context name").is_ok());
    for line in ["controller --server x", "--context name controller", "crds -n shop", "-n shop crds"] {
        assert!(parsed(line).is_err(), "{line}");
    }
}

#[test]
fn flags_that_contradict_each_other_or_say_nothing_are_refused() {
    for line in [
        "node eligibility n1",
        "node eligibility n1 --enable --disable",
        "node drain n1 --disable --deadline 5m",
        "node drain n1 --force --deadline 5m",
        "alloc status web -A",
        "alloc status --job",
        "status -n Not/A/Namespace",
        "status --request-timeout soon",
    ] {
        assert!(parsed(line).is_err(), "{line}");
    }
}
