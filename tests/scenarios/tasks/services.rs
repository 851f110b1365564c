//! Each service's own health, and the names by which tasks find services.

use anyhow::{Result, ensure};
use drover::api::Health;
use drover_lab::eventually;
use k8s_openapi::api::core::v1::Pod;

use super::Fleet;

/// Prints the address that a name resolves to.
const RESOLVE: &str = "address() { nc -w 1 $1 1 2>&1 | grep -o '10\\.[0-9.]*' | head -n 1; }";

pub async fn checks_and_names(fleet: &Fleet) -> Result<()> {
    tokio::join!(fleet.run_job("caller", &[]), fleet.run_job("db", &[]));
    let (caller, db) = (fleet.only_pod("caller").await, fleet.only_pod("db").await);
    until_passing(fleet, &["admin", "backups", "standby"]).await;

    let (node, db_node) = (host_address(&caller), host_address(&db));
    let names =
        format!("{RESOLVE}; echo $(address $PRIMARY) $(address $STANDBY) $(address node.example.org)");
    fleet.until_shell_prints(&caller, "caller", &names, &format!("{db_node} {db_node} {node}")).await;
    let admin = fleet.shell(&db, "db", "echo $NOMAD_HOST_ADDR_admin").await?;
    fleet.until_shell_prints(&caller, "caller", "cat /local/admin", &admin).await;

    for (file, others) in [
        ("alive", ["admin", "backups"]),
        ("backed-up", ["admin", "standby"]),
        ("ready", ["admin", "backups"]),
    ] {
        fleet
            .shell(&db, "db", &format!("touch /local/alive /local/ready /local/backed-up; rm /local/{file}"))
            .await?;
        until_passing(fleet, &others).await;
    }
    fleet.until_shell_prints(&caller, "caller", &names, &format!("{db_node} {node}")).await;

    fleet.admin().run("job stop --detach db").await.exits(0);
    fleet.until_logs(&db, "db", "was told to stop").await;
    Ok(())
}

fn host_address(pod: &Pod) -> String {
    pod.status.clone().and_then(|status| status.host_ip).unwrap()
}

/// An instance goes by its tag if it has one, and otherwise by its service.
async fn until_passing(fleet: &Fleet, expected: &[&str]) {
    eventually(&format!("just {expected:?} pass"), fleet.patience(), async || {
        let mut passing = Vec::new();
        for instance in [fleet.registrations("db").await, fleet.registrations("backups").await].concat() {
            if instance.status.as_ref().and_then(|status| status.health) == Some(Health::Passing) {
                passing.push(instance.spec.tags.first().unwrap_or(&instance.spec.service).clone());
            }
        }
        passing.sort();
        ensure!(passing == expected, "{passing:?}");
        Ok(())
    })
    .await;
}
