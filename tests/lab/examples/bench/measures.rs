//! What is measured, of whom, and against which targets.

use self::{
    Bound::{AtLeast, AtMost, Under},
    Reading::{Excess, Median, Ratio, Worst, WorstExcess, WorstRatio},
};

/// One quantity. The key names it in the stored samples, and names its chart.
pub struct Measure {
    pub key: &'static str,
    pub title: &'static str,
    pub unit: &'static str,
    /// Whom it is measured of, in the order of the report.
    pub subjects: &'static [&'static str],
    pub targets: &'static [Target],
}

pub struct Target {
    pub subject: &'static str,
    pub reading: Reading,
    pub bound: Bound,
}

/// What is held against the bound.
#[derive(Clone, Copy)]
pub enum Reading {
    Median,
    /// The largest sample.
    Worst,
    /// The median, divided by this subject's.
    Ratio(&'static str),
    /// The median, less this subject's.
    Excess(&'static str),
    /// The largest sample, divided by this subject's median.
    WorstRatio(&'static str),
    /// The largest sample, less this subject's median.
    WorstExcess(&'static str),
}

#[derive(Clone, Copy)]
pub enum Bound {
    Under(f64),
    AtMost(f64),
    AtLeast(f64),
}

const fn target(subject: &'static str, reading: Reading, bound: Bound) -> Target {
    Target { subject, reading, bound }
}

pub const DROVER: &str = "Drover";
pub const NOMAD: &str = "Nomad";
pub const DEPLOYMENT: &str = "Deployment";
pub const DEPLOYMENT_TUNED: &str = "Deployment, tuned";
pub const DROVER_FAST: &str = "Drover, 2 s heartbeats";
pub const NOMAD_FAST: &str = "Nomad, 2 s heartbeats";
pub const DEPLOYMENT_FAST: &str = "Deployment, tuned, 2 s heartbeats";
const CONTENDERS: &[&str] =
    &[DROVER, NOMAD, DEPLOYMENT_TUNED, DEPLOYMENT, DROVER_FAST, NOMAD_FAST, DEPLOYMENT_FAST];

pub const POD_START: &str = "A pod's start";
pub const STATUS_WRITES: &str = "900 statuses, written directly";

pub const NODE_ALONE: &str = "A node with no replica";
pub const LEADERS_NODE: &str = "The leader's node";
pub const STANDBY_THEN_LEADER: &str = "The leader's node, 30 s after the standby's";

pub const LEADER_SURVIVES: &str = "The leader survives";
pub const STANDBY_SURVIVES: &str = "The standby survives";

pub const CUTS: &str = "Six cuts of 2 to 9 s";
pub const BLACK_HOLE: &str = "A 20 s black hole";
pub const KUBELET_RESTART: &str = "A kubelet's restart";
pub const FULL_LOAD: &str = "A node at full processor load";
pub const PACKET_LOSS: &str = "5% packet loss";
pub const REPLICA_CUT: &str = "The leader is cut from the nodes";
const BLIPS: &[&str] = &[CUTS, BLACK_HOLE, KUBELET_RESTART, FULL_LOAD, PACKET_LOSS, REPLICA_CUT];

pub const LEADER: &str = "The leader";
pub const LEADER_UNLINKED: &str = "The leader, without links";
pub const STANDBY: &str = "The standby";
pub const STANDBY_UNLINKED: &str = "The standby, without links";
const WATCHERS: &[&str] = &[LEADER, LEADER_UNLINKED, STANDBY, STANDBY_UNLINKED];

/// The seconds for which a stock kubelet's lease may be silent.
const TTL: f64 = 15.0;

pub const DIRECT: &str = "Posted directly";
pub const ONE_JOB: &str = "Drover, one Job";
pub const MANY_JOBS: &str = "Drover, 100 Jobs";
pub const ONE_TUNED: &str = "One Deployment, tuned";
pub const MANY_TUNED: &str = "100 Deployments, tuned";
pub const ONE_STOCK: &str = "One Deployment";

pub const TO_POD: &str = "Apply until the pod exists";
pub const TO_REGISTRATION: &str = "Pod ready until registered";

pub const QUIET: &str = "On a quiet cluster";
pub const LOADED: &str = "While 5,000 pods are created";
pub const UNPLACEABLE: &str = "Beside a Job that fits nowhere";
pub const DISPATCHES: &str = "Behind 2,000 dispatches";

pub const SHOW_ONE_JOB: &str = "`nomad job status NAME`";
pub const GET_ONE_JOB: &str = "`kubectl get pods` of that Job";
pub const LIST_JOBS: &str = "`nomad job status`";
pub const GET_JOBS: &str = "`kubectl get djob`";
pub const LIST_ALLOCATIONS: &str = "`nomad alloc status`";
pub const GET_PODS: &str = "`kubectl get pods`";

pub const SMALL: &str = "100 nodes, 1,000 pods, 10 Jobs";
pub const LARGE: &str = "1,000 nodes, 10,000 pods, 100 Jobs";

pub const ALL_WRITES: &str = "All";
pub const POD_WRITES: &str = "Pods created";
pub const REGISTRATION_WRITES: &str = "Registrations created";
pub const HEALTH_WRITES: &str = "Registrations' statuses";
pub const SLICE_WRITES: &str = "EndpointSlices created or updated";
pub const NODE_WRITES: &str = "Nodes created, and their statuses";
pub const JOB_WRITES: &str = "Jobs' statuses";
pub const OTHER_WRITES: &str = "Events, dry runs, revisions and Services";

pub const FAILOVER: Measure = Measure {
    key: "failover",
    title: "Node killed, until its replacement runs",
    unit: "s",
    subjects: CONTENDERS,
    targets: &[
        target(DROVER, Ratio(NOMAD), AtMost(0.12)),
        target(DROVER, WorstRatio(NOMAD), AtMost(0.2)),
        target(DROVER, Ratio(DEPLOYMENT), AtMost(0.04)),
        target(DROVER_FAST, Ratio(NOMAD), AtMost(0.25)),
    ],
};

pub const NO_SPARE: Measure = Measure {
    key: "no-spare",
    title: "Node killed, until a replacement runs that had no spare",
    unit: "s",
    subjects: &[DROVER, DROVER_FAST, POD_START],
    targets: &[target(DROVER, WorstExcess(POD_START), AtMost(TTL))],
};

pub const OUTAGE: Measure = Measure {
    key: "outage",
    title: "Node killed, until requests through the Service stop failing, or Nomad deregisters",
    unit: "s",
    subjects: &[DROVER, NOMAD, DROVER_FAST, NOMAD_FAST],
    targets: &[target(DROVER, Ratio(NOMAD), AtMost(0.12))],
};

pub const NEW_LEADER: Measure = Measure {
    key: "leader",
    title: "Leader killed, until a new Job is placed",
    unit: "s",
    subjects: &[DROVER, NOMAD],
    targets: &[target(DROVER, Ratio(NOMAD), Under(1.0))],
};

pub const IN_PODS: Measure = Measure {
    key: "in-pods",
    title: "Node killed, until its replacement runs, with Drover in pods",
    unit: "s",
    subjects: &[NODE_ALONE, LEADERS_NODE, STANDBY_THEN_LEADER],
    targets: &[
        target(LEADERS_NODE, Excess(NODE_ALONE), AtMost(1.5)),
        target(STANDBY_THEN_LEADER, Excess(NODE_ALONE), AtMost(1.5)),
    ],
};

const WITHIN_TTL_AND_START: &[Target] = &[
    target(LEADER_SURVIVES, WorstExcess(POD_START), AtMost(TTL)),
    target(STANDBY_SURVIVES, WorstExcess(POD_START), AtMost(TTL)),
];

pub const MAJORITY_WITHDRAWN: Measure = Measure {
    key: "two-of-three-withdrawn",
    title: "Two of three nodes killed, until their instances are withdrawn",
    unit: "s",
    subjects: &[LEADER_SURVIVES, STANDBY_SURVIVES, POD_START],
    targets: WITHIN_TTL_AND_START,
};

pub const MAJORITY_RUNNING: Measure = Measure {
    key: "two-of-three-running",
    title: "Two of three nodes killed, until their instances run again",
    unit: "s",
    subjects: &[LEADER_SURVIVES, STANDBY_SURVIVES, POD_START],
    targets: WITHIN_TTL_AND_START,
};

pub const BLIP_HARM: Measure = Measure {
    key: "blip-harm",
    title: "Instances, of 12, whose original ended or that wrongly ran twice",
    unit: "",
    subjects: BLIPS,
    targets: &[
        target(CUTS, Worst, AtMost(0.0)),
        target(BLACK_HOLE, Worst, AtMost(0.0)),
        target(KUBELET_RESTART, Worst, AtMost(0.0)),
        target(FULL_LOAD, Worst, AtMost(0.0)),
        target(PACKET_LOSS, Worst, AtMost(0.0)),
        target(REPLICA_CUT, Worst, AtMost(0.0)),
    ],
};

pub const BLIP_SPARES: Measure = Measure {
    key: "blip-spares",
    title: "Spares started",
    unit: "",
    subjects: BLIPS,
    targets: &[
        target(BLACK_HOLE, Worst, AtMost(0.0)),
        target(KUBELET_RESTART, Worst, AtMost(0.0)),
        target(FULL_LOAD, Worst, AtMost(0.0)),
    ],
};

pub const ALL_DOWN: Measure = Measure {
    key: "mass-death",
    title: "900 of 2,000 nodes killed, until all are Down",
    unit: "s",
    subjects: &[DROVER, STATUS_WRITES],
    targets: &[target(DROVER, Excess(STATUS_WRITES), AtMost(TTL))],
};

/// A brake that goes on once and off once does not flicker.
pub const BRAKE_CHANGES: Measure = Measure {
    key: "brake-changes",
    title: "Times that the brake went on or off meanwhile",
    unit: "",
    subjects: &[DROVER],
    targets: &[target(DROVER, Worst, AtMost(2.0))],
};

pub const WATCH_PROCESSOR: Measure = Measure {
    key: "watch-processor",
    title: "Share of a core, watching 1,000 nodes",
    unit: "%",
    subjects: WATCHERS,
    targets: &[
        target(LEADER, Excess(LEADER_UNLINKED), Under(3.0)),
        target(STANDBY, Excess(STANDBY_UNLINKED), Under(3.0)),
    ],
};

pub const WATCH_MEMORY: Measure = Measure {
    key: "watch-memory",
    title: "Memory, watching 1,000 nodes",
    unit: "MiB",
    subjects: WATCHERS,
    targets: &[
        target(LEADER, Excess(LEADER_UNLINKED), Under(20.0)),
        target(STANDBY, Excess(STANDBY_UNLINKED), Under(20.0)),
    ],
};

pub const KUBELET_LINES: Measure = Measure {
    key: "kubelet-log",
    title: "Lines that a healthy kubelet logs about two replicas' links in 95 s",
    unit: "",
    subjects: &[DROVER],
    targets: &[target(DROVER, Worst, AtMost(0.0))],
};

pub const PLAIN_POD: &str = "With no file";
pub const FIXED_FILE: &str = "With a writable file that cannot change";
pub const SIGNALLING_FILE: &str = "With a file that signals its task";
pub const PROGRAM: &str = "drover-task";
pub const SIDECAR: &str = "The sidecar";
pub const LISTENER: &str = "The copy beside a task";

pub const SIDECAR_START: Measure = Measure {
    key: "sidecar-start",
    title: "A pod's start",
    unit: "s",
    subjects: &[PLAIN_POD, FIXED_FILE, SIGNALLING_FILE],
    targets: &[
        target(FIXED_FILE, Excess(PLAIN_POD), AtMost(1.5)),
        target(SIGNALLING_FILE, Excess(PLAIN_POD), AtMost(1.5)),
    ],
};

pub const SIDECAR_MEMORY: Measure = Measure {
    key: "sidecar-memory",
    title: "Idle memory of drover-task",
    unit: "MiB",
    subjects: &[SIDECAR, LISTENER],
    targets: &[target(SIDECAR, Median, Under(5.0)), target(LISTENER, Median, Under(5.0))],
};

pub const SIDECAR_SIZE: Measure = Measure {
    key: "sidecar-size",
    title: "The program's size",
    unit: "MiB",
    subjects: &[PROGRAM],
    targets: &[],
};

pub const RESTARTS: Measure = Measure {
    key: "black-hole",
    title: "Healthy instances, of 6, restarted by a 20 s black hole",
    unit: "",
    subjects: CONTENDERS,
    targets: &[target(DROVER, Worst, AtMost(0.0)), target(DROVER_FAST, Worst, AtMost(0.0))],
};

pub const IDLE_MEMORY: Measure = Measure {
    key: "memory",
    title: "Idle memory of a replica or server",
    unit: "MiB",
    subjects: &[DROVER, NOMAD],
    targets: &[target(DROVER, Ratio(NOMAD), AtMost(0.25))],
};

pub const IDLE_ANONYMOUS: Measure = Measure {
    key: "anonymous-memory",
    title: "The same without mapped files, such as the program",
    unit: "MiB",
    subjects: &[DROVER, NOMAD],
    targets: &[],
};

pub const RATE: Measure = Measure {
    key: "rate",
    title: "1,000 instances placed",
    unit: "pods/s",
    subjects: &[DIRECT, ONE_JOB, MANY_JOBS, ONE_TUNED, MANY_TUNED, ONE_STOCK],
    targets: &[target(ONE_JOB, Ratio(DIRECT), AtLeast(0.8)), target(MANY_JOBS, Ratio(DIRECT), AtLeast(0.85))],
};

pub const LATENCY: Measure = Measure {
    key: "latency",
    title: "Latency",
    unit: "ms",
    subjects: &[TO_POD, TO_REGISTRATION],
    targets: &[target(TO_POD, Median, Under(50.0)), target(TO_REGISTRATION, Median, Under(50.0))],
};

pub const LOAD: Measure = Measure {
    key: "load",
    title: "Node killed, until its replacement runs",
    unit: "s",
    subjects: &[QUIET, LOADED],
    targets: &[target(LOADED, Excess(QUIET), AtMost(2.0))],
};

pub const FALSE_DOWNS: Measure = Measure {
    key: "false-downs",
    title: "Live nodes marked Down",
    unit: "",
    subjects: &[LARGE, LOADED],
    targets: &[target(LARGE, Worst, AtMost(0.0))],
};

pub const UNTIL_DOWN: Measure = Measure {
    key: "until-down",
    title: "Last heartbeat until the node is Down",
    unit: "s",
    subjects: &[QUIET, UNPLACEABLE],
    targets: &[target(UNPLACEABLE, Excess(QUIET), AtMost(0.5))],
};

pub const UNTIL_REPLACED: Measure = Measure {
    key: "until-replaced",
    title: "Last heartbeat until the replacement exists",
    unit: "s",
    subjects: &[QUIET, UNPLACEABLE],
    targets: &[target(UNPLACEABLE, Excess(QUIET), AtMost(0.5))],
};

pub const TERMS_LOST: Measure = Measure {
    key: "terms-lost",
    title: "Terms that the leader lost",
    unit: "",
    subjects: &[UNPLACEABLE],
    targets: &[target(UNPLACEABLE, Worst, AtMost(0.0))],
};

pub const NEW_JOB: Measure = Measure {
    key: "new-job",
    title: "A new Job, until its pod exists",
    unit: "s",
    subjects: &[DISPATCHES],
    targets: &[target(DISPATCHES, Worst, Under(1.0))],
};

pub const READS: Measure = Measure {
    key: "reads",
    title: "A command, until it ends",
    unit: "s",
    subjects: &[SHOW_ONE_JOB, GET_ONE_JOB, LIST_JOBS, GET_JOBS, LIST_ALLOCATIONS, GET_PODS],
    targets: &[
        target(SHOW_ONE_JOB, Ratio(GET_ONE_JOB), AtMost(2.0)),
        target(LIST_JOBS, Ratio(GET_JOBS), AtMost(2.0)),
        target(LIST_ALLOCATIONS, Ratio(GET_PODS), AtMost(2.0)),
    ],
};

pub const VIEWS: [(&str, &str); 10] = [
    ("The overview", "/ui/"),
    ("Jobs", "/ui/jobs"),
    ("One job", "/ui/jobs/job1@default"),
    ("Allocations", "/ui/allocations"),
    ("One allocation", "/ui/allocations/ID"),
    ("Nodes", "/ui/clients"),
    ("One node", "/ui/clients/n1"),
    ("Failovers", "/ui/failovers"),
    ("Services", "/ui/services"),
    ("Variables", "/ui/variables"),
];

pub const PAGE_LOAD: Measure = Measure {
    key: "page-load",
    title: "A view, until it is drawn",
    unit: "s",
    subjects: &[
        VIEWS[0].0, VIEWS[1].0, VIEWS[2].0, VIEWS[3].0, VIEWS[4].0, VIEWS[5].0, VIEWS[6].0, VIEWS[7].0,
        VIEWS[8].0, VIEWS[9].0, GET_PODS,
    ],
    targets: &[
        target(VIEWS[0].0, Worst, Under(1.0)),
        target(VIEWS[1].0, Worst, Under(1.0)),
        target(VIEWS[2].0, Worst, Under(1.0)),
        target(VIEWS[3].0, Worst, Under(1.0)),
        target(VIEWS[4].0, Worst, Under(1.0)),
        target(VIEWS[5].0, Worst, Under(1.0)),
        target(VIEWS[6].0, Worst, Under(1.0)),
        target(VIEWS[7].0, Worst, Under(1.0)),
        target(VIEWS[8].0, Worst, Under(1.0)),
        target(VIEWS[9].0, Worst, Under(1.0)),
    ],
};

pub const PAGE_CHANGE: Measure = Measure {
    key: "page-change",
    title: "A new Job, until an open view shows it",
    unit: "s",
    subjects: &[VIEWS[1].0],
    targets: &[target(VIEWS[1].0, Worst, Under(1.0))],
};

pub const FILL_TIME: Measure = Measure {
    key: "fill-time",
    title: "From empty until all is registered",
    unit: "s",
    subjects: &[SMALL, LARGE],
    targets: &[target(LARGE, Ratio(SMALL), AtMost(12.0))],
};

pub const FILL_PROCESSOR: Measure = Measure {
    key: "fill-processor",
    title: "Drover's processor time for that",
    unit: "s",
    subjects: &[SMALL, LARGE],
    targets: &[target(LARGE, Ratio(SMALL), AtMost(12.0))],
};

pub const FILL_MEMORY: Measure = Measure {
    key: "fill-memory",
    title: "Its peak memory",
    unit: "MiB",
    subjects: &[SMALL, LARGE],
    targets: &[target(LARGE, Ratio(SMALL), AtMost(12.0))],
};

pub const WRITES: Measure = Measure {
    key: "writes",
    title: "Writes for each registered pod",
    unit: "",
    subjects: &[
        ALL_WRITES,
        POD_WRITES,
        REGISTRATION_WRITES,
        HEALTH_WRITES,
        SLICE_WRITES,
        NODE_WRITES,
        JOB_WRITES,
        OTHER_WRITES,
    ],
    targets: &[target(ALL_WRITES, Median, AtMost(3.3))],
};

pub const REST: Measure = Measure {
    key: "rest",
    title: "Share of a core at rest",
    unit: "%",
    subjects: &[LARGE],
    targets: &[target(LARGE, Worst, Under(5.0))],
};

pub const PEAK_MEMORY: Measure = Measure {
    key: "peak-memory",
    title: "Peak memory of either leader, through a handover",
    unit: "MiB",
    subjects: &[LARGE],
    targets: &[target(LARGE, Worst, Under(150.0))],
};

pub const HANDOVER: Measure = Measure {
    key: "handover",
    title: "Writes of the new leader",
    unit: "",
    subjects: &[LARGE],
    targets: &[target(LARGE, Worst, AtMost(0.0))],
};

/// The page's tables, each with the name of its mark.
pub const TABLES: &[(&str, &[Measure])] = &[
    ("failover", &[FAILOVER, NO_SPARE, OUTAGE]),
    ("leader", &[NEW_LEADER]),
    ("in-pods", &[IN_PODS]),
    ("two-of-three", &[MAJORITY_WITHDRAWN, MAJORITY_RUNNING]),
    ("blips", &[BLIP_HARM, BLIP_SPARES]),
    ("mass-death", &[ALL_DOWN, BRAKE_CHANGES]),
    ("watching", &[WATCH_PROCESSOR, WATCH_MEMORY, KUBELET_LINES]),
    ("black-hole", &[RESTARTS]),
    ("memory", &[IDLE_MEMORY, IDLE_ANONYMOUS]),
    ("sidecar", &[SIDECAR_START, SIDECAR_MEMORY, SIDECAR_SIZE]),
    ("rate", &[RATE]),
    ("latency", &[LATENCY]),
    ("load", &[LOAD]),
    ("unplaceable", &[UNTIL_DOWN, UNTIL_REPLACED, TERMS_LOST]),
    ("dispatches", &[NEW_JOB]),
    ("nomad-api", &[READS]),
    ("page", &[PAGE_LOAD, PAGE_CHANGE]),
    ("scale", &[FILL_TIME, FILL_PROCESSOR, FILL_MEMORY]),
    ("writes", &[WRITES]),
    ("rest", &[REST, PEAK_MEMORY, HANDOVER, FALSE_DOWNS]),
];
