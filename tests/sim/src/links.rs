//! The way from a replica to the nodes: its links and its probes.

use drover_core::{
    liveness::{LinkOrder, LinkReport, Probe, ProbeResult},
    time::Moment,
};
use drover_testkit::millis;

use crate::{Sim, host::Host, replica::Pid};

/// One replica's link to one host. No PING is played, only the time that a change takes to show.
pub struct NodeLink {
    order: LinkOrder,
    /// Whether it would answer, when that was last looked at, and what the engine has been told.
    answers: Option<bool>,
    reported: Option<bool>,
    last_answer: Option<Moment>,
}

impl Sim {
    fn reaches(&self, replica: usize, host: usize) -> bool {
        let (network, Host { alive, answers_probes, .. }) = (&self.replicas[replica].link, &self.hosts[host]);
        *alive && *answers_probes && !network.cut_from_nodes && !network.cut_from.contains(&host)
    }

    pub fn order_link(&mut self, pid: Pid, order: LinkOrder) {
        let (host, links) = (Host::number(&order.node).unwrap(), &mut self.process(pid).links);
        links.remove(&host);
        if order.address.is_some() {
            links.insert(host, NodeLink { order, answers: None, reported: None, last_answer: None });
        }
    }

    /// Has each link report what has changed for it, once it would have noticed.
    pub fn review_links(&mut self) {
        let mut changed = Vec::new();
        for (replica, state) in self.replicas.iter().enumerate() {
            for (&host, link) in state.process.iter().flat_map(|process| &process.links) {
                let answers = self.reaches(replica, host) && self.hosts[host].accepts_links;
                if link.answers != Some(answers) {
                    changed.push((state.pid(replica), host, answers));
                }
            }
        }
        for (pid, host, answers) in changed {
            let now = self.clock(pid).moment;
            let link = self.process(pid).links.get_mut(&host).unwrap();
            if link.reported == Some(true) && !answers {
                link.last_answer = Some(now);
            }
            let delay = match link.answers.replace(answers) {
                None if answers => self.up_to(millis(20)),
                Some(_) if answers => self.up_to(millis(3000)),
                _ => millis(150) + self.up_to(millis(250)),
            };
            self.on(pid, delay, move |sim| sim.report_link(pid, host));
        }
    }

    fn report_link(&mut self, pid: Pid, host: usize) {
        let now = self.clock(pid).moment;
        let process = self.process(pid);
        let Some(link) = process.links.get_mut(&host) else { return };
        let Some((address, is_up)) = link.order.address.zip(link.answers) else { return };
        if link.reported.replace(is_up) != Some(is_up) {
            link.last_answer = if is_up { Some(now) } else { link.last_answer };
            let report =
                LinkReport { node: link.order.node.clone(), address, is_up, last_answer: link.last_answer };
            process.engine.linked(&report, now);
        }
    }

    pub fn probe(&mut self, pid: Pid, probe: Probe) {
        self.probes += 1;
        let (delay, result) = if self.reaches(pid.replica, Host::number(&probe.node).unwrap()) {
            (millis(1), ProbeResult::Answered)
        } else {
            (probe.timeout, ProbeResult::Silent)
        };
        self.on(pid, delay, move |sim| {
            let now = sim.clock(pid).moment;
            sim.process(pid).engine.probed(&probe, result, now);
        });
    }
}
