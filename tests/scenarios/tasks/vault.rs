//! Tasks and the real Vault, set up as `docs/vault.md` says.

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use drover_lab::{Process, Release, Tools, eventually, holds, secs};
use k8s_openapi::api::core::v1::Pod;

use super::Fleet;
use crate::harness::{PATIENCE, ROOT};

const PASSWORD: &str = "correct-horse-battery";

/// What the jobs need besides the documented role.
const SECRETS: &str = r#"
vault kv put secret/default/relay password=$PASSWORD
vault secrets enable -version=1 kv
vault kv put kv/flags colour=green ttl=3s
vault secrets enable consul
vault write consul/config/access address=127.0.0.1:8500 token=root
vault write consul/roles/app consul_policies=global-management ttl=20s max_ttl=70s
echo 'path "kv/flags" { capabilities = ["read"] }
path "consul/creds/app" { capabilities = ["read"] }' | vault policy write others -
vault write auth/jwt-drover/role/drover-jobs role_type=jwt token_policies=drover-jobs,others
vault write auth/jwt-drover/role/brief role_type=jwt bound_audiences=vault.io user_claim=sub token_ttl=10s token_max_ttl=20s
"#;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn a_job_gets_its_own_secrets_keeps_them_current_and_outlasts_an_outage() -> Result<()> {
    let fleet = Fleet::start(1).await?;
    let vault = Vault::start(&fleet).await?;
    fleet.set_key("app/level", "today").await;
    fleet.submit(include_str!("jobs/restricted.yaml")).await;
    fleet.run_job("nosy", &["--detach"]).await;
    fleet.run_job("relay", &[]).await;
    let relay = fleet.only_pod("relay").await;
    fleet
        .until_shell_prints(&relay, "relay", "grep ^PASSWORD /tmp/env", &format!("PASSWORD={PASSWORD}"))
        .await;
    let token = fleet.shell(&relay, "relay", "sed -n s/^VAULT_TOKEN=//p /tmp/env").await?;
    assert_eq!(fleet.shell(&relay, "relay", "cat /secrets/vault_token").await?, token);
    vault.run(&format!("VAULT_TOKEN={token} vault kv get secret/default/relay")).await?;
    fleet.admin().until_prints("job status nosy", &["secret/default/relay", "403"]).await;

    let impostor =
        "{name: g, template: {spec: {serviceAccountName: relay, containers: [{name: c, image: busybox}]}}}";
    let head = "apiVersion: drover.dev/v1alpha1\nkind: Job\nmetadata: {name: impostor}";
    fleet.submit(format!("{head}\nspec: {{groups: [{impostor}]}}")).await;
    fleet.until_job_says("impostor", "PodRefused", &["how Vault knows the Job"]).await;

    fleet.ctl("wait -n strict --for=condition=Ready job.drover.dev/strict --timeout=180s").await;
    let strict = fleet.only_pod("strict").await;
    vault.run("vault kv put kv/flags colour=red ttl=3s").await?;
    fleet.until_logs(&relay, "relay", "the flag is red today").await;
    fleet.until_logs(&strict, "app", "the flag is red").await;

    // An API server that is starting refuses everyone.
    fleet.was_refused_nothing();
    outages(&fleet, &vault, &relay).await?;
    leases(&fleet, &vault).await?;
    for secret in [PASSWORD, &token] {
        nothing_of_drovers_holds(&fleet, secret).await?;
    }
    Ok(())
}

async fn outages(fleet: &Fleet, vault: &Vault<'_>, relay: &Pod) -> Result<()> {
    let before = fleet.running().await;
    let is_undisturbed = async || {
        let now = fleet.running().await;
        before.iter().filter(|pod| pod.namespace != Release::NAMESPACE).all(|pod| now.contains(pod))
    };
    vault.server.pause();
    holds("tasks run on without Vault", secs(15), is_undisturbed).await;
    vault.server.resume();

    // Drover can do nothing while the API server is away, and Vault's changes arrive all the same.
    fleet.stop_api_server();
    vault.run("vault kv put kv/flags colour=blue ttl=3s").await?;
    eventually("the task is signalled", PATIENCE, async || {
        fleet.node("n1").exec("sh", &["-c", "grep 'is blue' /var/log/pods/default_relay*/relay/0.log"]).await
    })
    .await;
    fleet.start_api_server().await;
    fleet.until_rolled_out("relay").await;
    assert_eq!(fleet.restarts(relay).await, [""; 0]);

    // The sidecar's next run has the same token, so the task goes on.
    let token = fleet.shell(relay, "relay", "cat /secrets/vault_token").await?;
    let sidecar = "kill -9 $(pgrep -f '^/drover-task prepare')";
    fleet.node("n1").exec("sh", &["-c", sidecar]).await?;
    vault.run("vault kv put kv/flags colour=white ttl=3s").await?;
    fleet.until_logs(relay, "relay", "the flag is white").await;
    fleet.until_rolled_out("relay").await;
    assert_eq!(fleet.shell(relay, "relay", "cat /secrets/vault_token").await?, token);
    assert_eq!(fleet.restarts(relay).await, ["drover-task 1"]);
    Ok(())
}

async fn leases(fleet: &Fleet, vault: &Vault<'_>) -> Result<()> {
    fleet.run_job("leases", &[]).await;
    let pod = fleet.only_pod("leases").await;
    let first = fleet.shell(&pod, "token", "head -n 1 /alloc/data/leases").await?;
    eventually("the lease is renewed", PATIENCE, async || {
        let lease = vault.run(&format!("vault lease lookup -format=json {first}")).await?;
        ensure!(lease.contains(r#""last_renewal": ""#), "{lease}");
        Ok(())
    })
    .await;
    fleet.until_logs(&pod, "token", "has a new token").await;
    fleet.until_shell_prints(&pod, "token", "sort -u /alloc/data/leases | wc -l", "2").await;
    eventually("the restart is counted", PATIENCE, async || fleet.restarts(&pod).await == ["credential 1"])
        .await;
    Ok(())
}

/// Looks in etcd's files, and in the logs of the controller and of `drover-task`.
async fn nothing_of_drovers_holds(fleet: &Fleet, secret: &str) -> Result<()> {
    let in_etcd = |text: &str| {
        Command::new("grep").args(["-rqF", text]).arg(fleet.dir().join("etcd")).status().unwrap().success()
    };
    assert!(in_etcd("secret/data/default/relay") && !in_etcd(secret));
    let logs = "cat /var/log/pods/drover-system_*/*/*.log /var/log/pods/*/drover-task/*.log";
    assert!(!fleet.node("n1").exec("sh", &["-c", logs]).await?.contains(secret));
    Ok(())
}

struct Vault<'a> {
    fleet: &'a Fleet,
    server: Process,
    /// It gives out leased credentials.
    _consul: Process,
}

impl<'a> Vault<'a> {
    async fn start(fleet: &'a Fleet) -> Result<Self> {
        let mut consul = fleet.command(Tools::consumer("consul").await?);
        consul.args(["agent", "-dev", "-log-level=warn", "-hcl=disable_update_check=true"]);
        consul.arg(r#"-hcl=acl { enabled = true, tokens { master = "root" } }"#);
        let mut server = fleet.command(Tools::consumer("vault").await?);
        server.args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root"]);
        server.arg("-dev-listen-address=10.77.0.1:8200");
        let vault =
            Self { fleet, server: fleet.spawn("vault", server), _consul: fleet.spawn("consul", consul) };
        eventually("Vault is up", PATIENCE, async || vault.run("vault read sys/mounts/secret").await).await;

        let manual = fs::read_to_string(format!("{ROOT}/docs/vault.md"))?;
        let mut blocks = manual.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        fleet.ctl(blocks.next().unwrap().replace("\\\n", "").trim_start_matches("kubectl")).await;
        fs::copy(fleet.authority(), fleet.dir().join("cluster-ca.crt"))?;
        vault
            .run(&format!("API_SERVER={}\n{}{SECRETS}", fleet.api_server_url(), blocks.next().unwrap()))
            .await?;
        Ok(vault)
    }

    /// Runs shell commands as Vault's root.
    async fn run(&self, script: &str) -> Result<String> {
        let program = Tools::consumer("vault").await?;
        let mut shell = self.fleet.command("sh");
        shell.args(["-ec", &format!("vault() {{ {} \"$@\"; }}\n{script}", program.display())]);
        shell.envs([
            ("VAULT_ADDR", "http://10.77.0.1:8200"),
            ("VAULT_TOKEN", "root"),
            ("PASSWORD", PASSWORD),
        ]);
        shell.current_dir(self.fleet.dir());
        self.fleet.output(shell).await
    }
}
