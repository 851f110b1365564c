//! The page in the cluster: signing in, rights, and requests from other sites.

use anyhow::Result;
use drover_lab::Lab;
use serde_json::json;

use super::is_sound;
use crate::{
    consumers::http::Exchange,
    harness::{Cluster, Manifest},
};

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn a_visitor_signs_in_and_gets_only_what_their_token_allows() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(1).isolated()).await;
    let address = cluster.free_address();
    let flags = [&format!("--nomad-api-listen={address}"), "--log-level=trace"];
    let (leader, browser) = (cluster.leader("a", &flags).await, cluster.browser().await?);
    let open = async |path: &str| browser.open(&format!("http://{address}/ui/{path}")).await;
    cluster.submit(Manifest::service("web", 1)).await;
    cluster.submit(Manifest::service("hidden", 1).job("metadata: {namespace: kube-public}")).await;
    cluster.until_rolled_out("web").await;
    let variable = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"password": "correct-horse"}, "metadata": {
        "name": "kept", "labels": {"drover.dev/files": "source"}, "annotations": {"drover.dev/path": "apps/kept"}}});
    cluster.submit(variable).await;
    for line in [
        "create serviceaccount reader",
        "create role reader --verb=get,list,watch --resource=jobs.drover.dev,pods,controllerrevisions,serviceregistrations.drover.dev",
        "create rolebinding reader --role=reader --serviceaccount=default:reader",
        "create serviceaccount admin",
        "create clusterrolebinding admin --clusterrole=cluster-admin --serviceaccount=default:admin",
    ] {
        cluster.ctl(line).await;
    }
    let (reader, admin) = (cluster.ctl("create token reader").await, cluster.ctl("create token admin").await);
    let (reader, admin) = (reader.trim(), admin.trim());
    let sign_in = async |token: &str| {
        browser.fill("[name=token]", &format!(" {token} ")).await?;
        browser.press("Sign in").await
    };

    open("jobs/web@default").await?;
    sign_in("forged").await?;
    browser.until_shown("main", &["was not accepted"]).await;
    is_sound(&browser).await?;
    sign_in(reader).await?;
    browser.until_shown("main", &["web Running", "You may not patch jobs"]).await;
    let exposed =
        "[location.pathname + location.search, document.cookie, localStorage.length + sessionStorage.length]";
    assert_eq!(browser.evaluate(exposed).await?, json!(["/ui/jobs/web@default", "", 0]));
    assert_eq!(
        browser.evaluate("document.querySelectorAll('main button:enabled, main a.button').length").await?,
        0
    );
    for (path, shown) in [
        ("", "You may not list nodes"),
        ("jobs", "web"),
        ("allocations", "web.app[0]"),
        ("services", "web"),
        ("jobs/hidden@kube-public", "Not allowed"),
        ("services/hidden@kube-public", "Not allowed"),
        ("clients", "Not allowed"),
        ("clients/n1/drain", "Not allowed"),
        ("failovers", "Not allowed"),
        ("variables", "You may not see variables"),
        ("variables/var/apps/kept@default", "Not allowed"),
    ] {
        open(path).await?;
        assert!(!browser.until_shown("main", &[shown]).await.contains("hidden"), "{path}");
    }

    let send = async |request: &str, token: &str, site: &str, body: &str| {
        let headers = format!("drover-token={token}\r\nSec-Fetch-Site: {site}");
        Exchange::start(&cluster, address, request, ("Cookie", &headers), body).await?.reply().await
    };
    for (request, token, site, body, status, reason) in [
        ("POST /ui/jobs/web@default/actions/stop", reader, "same-origin", "", 403, "cannot patch"),
        ("POST /ui/clients/n1/end-drain", reader, "same-origin", "", 403, "forbidden"),
        ("POST /ui/variables/var/apps/kept@default", reader, "same-origin", "", 403, "forbidden"),
        ("POST /ui/jobs/web@default/actions/stop", "", "same-origin", "", 401, "Sign in"),
        ("POST /ui/jobs/web@default/actions/stop", admin, "cross-site", "", 403, "own pages"),
        ("POST /ui/sign-in", "", "same-site", "token=a", 403, "own pages"),
        ("DELETE /v1/job/web", admin, "same-origin", "", 403, "Permission denied"),
        ("GET /ui/jobs/web@default/actions/stop", admin, "cross-site", "", 200, "Stop web?"),
    ] {
        let reply = send(request, token, site, body).await?;
        assert!(reply.status == status && reply.body.contains(reason), "{request}: {reply:?}");
    }
    assert!(!cluster.job("web").await?.spec.suspend);
    let elsewhere =
        send("POST /ui/sign-in", "", "same-origin", "token=a&next=//elsewhere.example/ui/").await?;
    assert_eq!(elsewhere.headers["location"], "/ui/");
    assert!(elsewhere.headers["content-security-policy"].starts_with("default-src 'none'"));

    open("jobs/web@default").await?;
    cluster.ctl("delete rolebinding reader").await;
    browser.until_shown("main", &["Not allowed"]).await;
    browser.press("Sign out").await?;
    sign_in(admin).await?;
    browser.press("Variables").await?;
    browser.press("apps/kept").await?;
    browser.until_shown("#items", &["password Hidden"]).await;
    assert_eq!(browser.evaluate("document.body.innerHTML.includes('horse')").await?, false);
    browser.press("Show the values").await?;
    browser.until_shown("#items", &["password correct-horse"]).await;
    browser.press("Jobs").await?;
    browser.back().await?;
    browser.until_shown("#items", &["password Hidden"]).await;
    cluster.ctl("delete serviceaccount admin").await;
    browser.until_shown("main", &["Sign in", "It may have expired"]).await;
    assert!([reader, admin, "correct-horse"].iter().all(|secret| !leader.log().contains(secret)));
    is_sound(&browser).await
}
