//! Tells when and where a task runs, with no word from its orchestrator: the task's first act is to
//! connect to the router and give its job's name, and the connection ends with it.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use drover_lab::{Node, Router, eventually, secs};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::LIMIT;
use super::task::Task;

const PORT: u16 = 9000;

/// A stock Deployment takes about 350 s.
const FAILOVER_LIMIT: Duration = secs(600);

#[derive(Clone, Default)]
pub struct Beacons(Arc<Mutex<Vec<Life>>>);

/// One run of a task. That of a killed node never ends, since nothing is heard from there.
#[derive(Clone, Debug)]
pub struct Life {
    job: String,
    from: IpAddr,
    pub began: Instant,
    pub ended: Option<Instant>,
}

impl Beacons {
    pub fn listen(router: &Router) -> Result<Self> {
        let beacons = Self::default();
        let shared = beacons.clone();
        router.serve(PORT, move |stream| shared.clone().follow(stream))?;
        Ok(beacons)
    }

    /// The task, for busybox's shell.
    pub fn script(job: &str) -> String {
        format!("(echo {job}; exec busybox sleep 2147483647) | busybox nc {} {PORT}", Router::ADDRESS)
    }

    /// Every run of a job's task so far, the oldest first.
    pub fn lives(&self, job: &str) -> Vec<Life> {
        self.0.lock().unwrap().iter().filter(|life| life.job == job).cloned().collect()
    }

    /// Waits until a task has started, and returns when it did. Fails if that was not at its home.
    pub async fn until_at_home(&self, task: &Task) -> Result<Instant> {
        let first = async || self.lives(&task.job).into_iter().next();
        let life = eventually(&format!("{} runs", task.job), LIMIT, first).await;
        self.check_untouched(task).map(|()| life.began)
    }

    /// Waits until a task has started away from its home, and returns when it did.
    pub async fn until_elsewhere(&self, task: &Task) -> Instant {
        let elsewhere = async || self.lives(&task.job).into_iter().find(|life| !life.is_on(&task.home));
        eventually("the replacement runs", FAILOVER_LIMIT, elsewhere).await.began
    }

    /// Fails unless the task's first process still runs at home, and there has been no other.
    pub fn check_untouched(&self, task: &Task) -> Result<()> {
        let lives = self.lives(&task.job);
        let is_untouched = matches!(&lives[..], [life] if life.ended.is_none() && life.is_on(&task.home));
        ensure!(is_untouched, "{} has not simply run at home: {lives:?}", task.job);
        Ok(())
    }

    async fn follow(self, stream: TcpStream) -> Result<()> {
        let (began, from) = (Instant::now(), stream.peer_addr()?.ip());
        let mut lines = BufReader::new(stream).lines();
        let Some(job) = lines.next_line().await? else { return Ok(()) };
        let index = {
            let mut lives = self.0.lock().unwrap();
            lives.push(Life { job, from, began, ended: None });
            lives.len() - 1
        };
        let _ = lines.next_line().await;
        self.0.lock().unwrap()[index].ended = Some(Instant::now());
        Ok(())
    }
}

impl Life {
    /// The pods of the node at 10.77.1.N are in 10.244.N.0/24.
    pub fn is_on(&self, node: &Node) -> bool {
        let (IpAddr::V4(from), IpAddr::V4(host)) = (self.from, node.address()) else { return false };
        from == host || from.octets()[..3] == [10, 244, host.octets()[3]]
    }
}
