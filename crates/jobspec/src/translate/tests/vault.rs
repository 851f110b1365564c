//! Logins to Vault.

use super::{defaults, import, task, text};

#[test]
fn a_task_gets_its_token_as_a_variable_and_a_file_unless_it_says_otherwise() {
    task("", "vault {}", "").has("group/tasks/0/vault", "{env: true, tokenPath: /secrets/vault_token}");
    task("", "vault {;env = false;disable_file = true;change_mode = \"signal\";}", "")
        .has("group/tasks/0/vault", "{onChange: Signal, signal: SIGHUP}");
    task("", "vault {;cluster = \"other\";}", "").refuses("one Vault", "cluster");
}

#[test]
fn the_nearest_block_counts_whole() {
    let of_job = "vault {;role = \"job\";namespace = \"n\";}";
    import(&text(of_job, "", "", ""), &defaults()).has("group/tasks/0/vault/role", "job");
    import(&text(of_job, "vault {;role = \"group\";}", "", ""), &defaults())
        .has("group/tasks/0/vault/role", "group")
        .has("group/tasks/0/vault/namespace", "null");
}

#[test]
fn a_template_that_reads_vault_needs_a_login() {
    let template = r#"template {;destination = "secrets/a";data = "{{ secret \"kv/a\" }}";}"#;
    task("", template, "").refuses("no `vault` block", "template");
    task("vault {}", template, "").has("group/files/0/path", "/secrets/a");
}
