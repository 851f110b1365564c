//! Follows `docs/tutorial.md` on real nodes, with the commands and the output that the page itself has.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, ensure};
use drover_lab::{Image, Lab, checkout, eventually};

use crate::{
    commands::Ran,
    harness::{Cluster, DROVER, ROOT},
};

/// An `sh` block of the page, and the `text` block that follows it, if one does.
struct Step {
    commands: String,
    output: String,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn the_tutorial_works_as_written() -> Result<()> {
    let steps = steps(&fs::read_to_string(format!("{ROOT}/docs/tutorial.md"))?)?;
    let binary = checkout::static_binary().await?;
    let cluster = Cluster::bare(Lab::real(3)).await;
    cluster.import(Image::busybox("busybox:1.37")).await;
    fs::write(cluster.dir().join("variables"), "")?;

    // The lab has no registry and no sshd, so it stands in for the blocks that need them.
    for step in &steps {
        if step.commands.starts_with("cargo install ") {
            shell(&cluster, "drover --version").await.exits(0);
        } else if let Some(arguments) = step.commands.strip_prefix("make image IMAGE=") {
            let tag = arguments.split_whitespace().next().context("no tag")?;
            cluster.import(Image::drover(&expand(&cluster, tag).await, &binary)).await;
        } else if let Some(arguments) = step.commands.strip_prefix("ssh ") {
            let host = arguments.split_whitespace().next().context("no host")?;
            cluster.node(&expand(&cluster, host).await).kill().await;
        } else {
            follow(&cluster, step).await;
        }
    }
    assert!(cluster.job("hello").await.is_err(), "the last step removes the job");
    Ok(())
}

fn steps(page: &str) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n') {
            Some(("sh", commands)) => {
                steps.push(Step { commands: commands.to_owned(), output: String::new() })
            }
            Some(("text", output)) => {
                steps.last_mut().context("output comes first")?.output = output.to_owned()
            }
            _ => {}
        }
    }
    ensure!(steps.len() >= 10, "the page has only {} steps", steps.len());
    Ok(steps)
}

/// The commands must succeed. Like a reader, this runs them again until they print what the page shows.
async fn follow(cluster: &Cluster, step: &Step) {
    eventually(&step.commands, cluster.patience(), async || {
        let ran = shell(cluster, &step.commands).await;
        let mut printed: Vec<_> = ran.exits(0).stdout.lines().map(fixed_words).collect();
        for line in step.output.lines().filter(|line| !["", "..."].contains(line)) {
            let position = printed.iter().position(|words| *words == fixed_words(line));
            printed.remove(position.with_context(|| format!("no line like {line:?} in:\n{}", ran.stdout))?);
        }
        anyhow::Ok(())
    })
    .await;
}

/// The words of a line, with `*` for each that differs from run to run: names, addresses and ages all hold a digit.
fn fixed_words(line: &str) -> Vec<&str> {
    let varies = |word: &str| {
        word.trim_end_matches([',', '.', ':']).len() > 1 && word.contains(|c: char| c.is_ascii_digit())
    };
    line.split_whitespace().map(|word| if varies(word) { "*" } else { word }).collect()
}

async fn expand(cluster: &Cluster, word: &str) -> String {
    shell(cluster, &format!("printf %s {word}")).await.exits(0).stdout.clone()
}

/// Runs commands in the repository, with the variables that earlier ones have set and none of the caller's.
async fn shell(cluster: &Cluster, commands: &str) -> Ran {
    let drover_dir = Path::new(DROVER).parent().expect("the binary is in a directory").to_owned();
    let kubectl_dir = cluster.tools().path("kubectl").with_file_name("");
    let dirs = [drover_dir, kubectl_dir, cluster.tools().bin_dir(), "/usr/bin".into(), "/bin".into()];
    let mut command = cluster.admin().command("sh");
    command.env_clear().env("PATH", env::join_paths(dirs).expect("no directory has a colon"));
    command.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", cluster.dir()).current_dir(ROOT);
    command.args(["-aec", &format!(". ~/variables\n{commands}\nexport -p >~/variables")]);
    Ran::of(command, "").await
}
