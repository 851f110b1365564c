//! `drover deployment`: the rollouts of Jobs. A Job has one at a time, so each is named by its Job.

use drover_ops::job::{self, Rollout};

use super::{
    Connect, Error, Everywhere, Exit,
    job::wait::{EXIT_CODES, Wait},
    output::{self, Line, Output, Page, Table},
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List each Job's latest deployment
    List {
        #[command(flatten)]
        everywhere: Everywhere,
        #[command(flatten)]
        output: Output,
    },
    /// Show a Job's latest deployment, group by group
    Status {
        job: String,
        #[command(flatten)]
        output: Output,
    },
    /// Promote healthy canaries, so that the update goes on
    #[command(after_help = EXIT_CODES)]
    Promote {
        job: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// End the deployment as failed, which reverts it if it has autoRevert
    Fail { job: String },
    /// Replace no more instances, and stop the deadlines
    Pause { job: String },
    /// Let a paused deployment go on
    #[command(after_help = EXIT_CODES)]
    Resume {
        job: String,
        #[command(flatten)]
        wait: Wait,
    },
}

pub async fn run(command: Command, connect: &Connect) -> Result<Exit, Error> {
    match command {
        Command::List { everywhere, output } => {
            let (session, namespace) = connect.open_list(everywhere).await?;
            let all = job::rollouts(&session, namespace.as_deref()).await?;
            output.show(&all[..], |all| list(all, namespace.is_none()).into())?;
            output.note_if_empty(&all, "deployments", namespace.as_deref());
        }
        Command::Status { job, output } => {
            output.show(&job::rollout(&connect.open().await?, &job).await?, draw)?
        }
        Command::Promote { job, wait } => {
            let session = connect.open().await?;
            let submitted = job::promote(&session, &job, None).await?;
            output::announce(format!("{job}: promoted"));
            return wait.follow(&session, &[submitted]).await;
        }
        Command::Fail { job } => {
            job::fail(&connect.open().await?, &job, None).await?;
            output::announce(format!("{job}: its deployment is marked as failed"));
        }
        Command::Pause { job } => {
            job::pause(&connect.open().await?, &job, None, true).await?;
            output::announce(format!("{job}: paused"));
        }
        Command::Resume { job, wait } => {
            let session = connect.open().await?;
            let submitted = job::pause(&session, &job, None, false).await?;
            output::announce(format!("{job}: resumed"));
            return wait.follow(&session, &[submitted]).await;
        }
    }
    Ok(Exit::Success)
}

fn state(rollout: &Rollout) -> Line {
    if rollout.deployment.paused { "Paused".into() } else { format!("{:?}", rollout.deployment.state).into() }
}

fn list(all: &[Rollout], with_namespace: bool) -> Table {
    let skip = usize::from(!with_namespace);
    let mut table = Table::new(["NAMESPACE", "JOB", "VERSION", "STATE", "MESSAGE"].into_iter().skip(skip));
    for rollout in all {
        let Rollout { namespace, job, version, message, .. } = rollout;
        table.row(
            [namespace.into(), job.into(), Line::plain(version), state(rollout), message.into()]
                .into_iter()
                .skip(skip),
        );
    }
    table
}

fn draw(rollout: &Rollout) -> Page {
    let mut groups = Table::new(["GROUP", "DESIRED", "PLACED", "READY", "UP-TO-DATE"]);
    for group in &rollout.groups {
        let counts = [group.desired, group.replicas, group.ready, group.updated].map(Line::plain);
        groups.row([Line::plain(&group.name)].into_iter().chain(counts));
    }
    let mut page = Page::default();
    page.fields([
        ("Job", Line::plain(&rollout.job)),
        ("Version", Line::plain(rollout.version)),
        ("State", state(rollout)),
        ("Message", Line::plain(&rollout.message)),
    ]);
    page.section("Groups", groups);
    page
}
