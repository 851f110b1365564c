//! A frugal lab may be given an earlier lab's API server, but never anything that the earlier lab did.

use drover_lab::{Lab, Mark, Result};
use serde_json::json;

#[tokio::test]
async fn an_api_server_is_passed_on_only_as_good_as_new() -> Result<()> {
    let (first, server) = frugal_lab(2).await?;
    let pristine = contents(&first).await?;
    let metadata = json!({"name": "held", "finalizers": ["example.test/forever"]});
    let spec = json!({"nodeName": "n2", "containers": [{"name": "main", "image": "example.test/app"}]});
    first
        .apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string())
        .await?;
    first.kubectl(&["create", "service", "clusterip", "web", "--tcp=80"]).await?;
    assert_ne!(contents(&first).await?, pristine);
    assert_eq!(first.writes_by("lab:admin", Mark::default()).len(), 2);
    drop(first);

    let (second, passed_on) = frugal_lab(1).await?;
    assert_eq!(passed_on, server);
    assert_eq!(contents(&second).await?, pristine);
    assert_eq!(second.kubectl(&["get", "nodes", "-o=name"]).await?, "node/n1\n");
    assert_eq!(second.writes_by("lab:admin", Mark::default()), []);
    second.kubectl(&["create", "quota", "none", "--hard=pods=0"]).await?;
    second.kubectl(&["delete", "quota", "none"]).await?;
    drop(second);

    let (third, after_a_quota) = frugal_lab(0).await?;
    assert_ne!(after_a_quota, server);
    third.kubectl(&["label", "service", "kubernetes", "touched=yes"]).await?;
    drop(third);

    let (fourth, after_an_edit) = frugal_lab(0).await?;
    assert_ne!(after_an_edit, after_a_quota);
    fourth.stop_api_server();
    drop(fourth);

    assert_ne!(frugal_lab(0).await?.1, after_an_edit);
    Ok(())
}

/// A lab, and what tells its API server from any other.
async fn frugal_lab(nodes: usize) -> Result<(Lab, String)> {
    let lab = Lab::simulated(nodes).frugal().start().await?;
    let uid = lab.kubectl(&["get", "namespace", "default", "-o=jsonpath={.metadata.uid}"]).await?;
    Ok((lab, uid))
}

async fn contents(lab: &Lab) -> Result<String> {
    lab.kubectl(&["get", "pods,services,ipaddresses", "--all-namespaces", "-o=name"]).await
}
