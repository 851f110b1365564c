//! The labels that Drover puts on what it creates, and the annotations that it reads.

/// On pods, versions and registrations: the Job's name, shortened if it is over 63 characters.
pub const JOB: &str = "drover.dev/job";
/// On pods and registrations: the group's name.
pub const GROUP: &str = "drover.dev/group";
/// On pods: the instance's number within its group, from 0.
pub const INDEX: &str = "drover.dev/index";
/// On pods: the group's entry in `spec.restartRequests` when the pod was created, if it had one.
pub const RESTART: &str = "drover.dev/restart";
/// On a pod that stands in for one whose host does not answer. Drover removes the label if that node goes Down, and
/// otherwise deletes the pod. The value is `true`, or `yielding` once other work has asked for its room.
pub const SPARE: &str = "drover.dev/spare";
/// On Drover's own pods: the name of their leader Lease. The leader deletes such a pod when its node is Down.
pub const REPLICA_OF: &str = "drover.dev/replica-of";
/// On registrations, Services and EndpointSlices: the service's name.
pub const SERVICE: &str = "drover.dev/service";
/// On a Job's registrations: the `NOMAD_ALLOC_ID` of their pod.
pub const ALLOC: &str = "drover.dev/alloc";
/// On Secrets and ConfigMaps: `keys` lets templates read one as Consul keys, `source` does the same for a
/// ConfigMap and makes a Secret a Nomad variable, and `rendered` marks a rendered file.
pub const FILES: &str = "drover.dev/files";
/// On the runs of a periodic Job, and on the pods of runs and dispatches: that Job's name, shortened like [`JOB`].
pub const PARENT: &str = "drover.dev/parent";

/// A Job annotation: the number of the version whose canaries are promoted.
pub const PROMOTE: &str = "drover.dev/promote";
/// A Job annotation: `5:3` runs version 3 for as long as the spec is version 5.
pub const REVERT: &str = "drover.dev/revert";
/// On a Job: the version whose deployment replaces no more instances for now.
pub const PAUSE: &str = "drover.dev/pause";
/// On a Job: the version whose deployment is to count as failed.
pub const FAIL: &str = "drover.dev/fail";
/// On a periodic Job: the time of a run besides those of its schedule.
pub const LAUNCH: &str = "drover.dev/launch";
/// On a Job and its versions: the Nomad job that it was submitted as, through Nomad's API.
pub const SUBMISSION: &str = "drover.dev/submission";
/// On a Job: its last scaling through Nomad's API, with the client's message and meta, as JSON.
pub const SCALING: &str = "drover.dev/scaling";
/// On a Node: the meta of its last drain, as JSON. It is empty unless a client of Nomad's API gave some.
pub const DRAIN_META: &str = "drover.dev/drain-meta";
/// A Job annotation: `<the Job's UID>:db/0=3,db/2=1` lets instances 0 and 2 of the group `db` leave their data behind. Each
/// number is the instance's next attempt, so an entry has no more effect once that attempt is made.
pub const RELEASE: &str = "drover.dev/release";
/// A pod annotation that Drover writes on a pod that has failed: why, such as its exit code.
pub const FAILURE: &str = "drover.dev/failure";
/// A pod annotation: with `true`, the pod leaves the catalog, waits `shutdownDelay` and is deleted.
pub const STOP: &str = "drover.dev/stop";
/// An annotation on the runs of a periodic Job: the time that they were scheduled for.
pub const SCHEDULED_FOR: &str = "drover.dev/scheduled-for";
/// An annotation on a source of [`FILES`]: the path that templates know it by, if not by its name.
pub const PATH: &str = "drover.dev/path";
/// An annotation on a variable under `nomad/jobs/`: the other jobs that may read it, as `web,api` or `*`.
pub const SHARED_WITH: &str = "drover.dev/shared-with";

/// An annotation on a ControllerRevision: the version reads only its own variables under `nomad/jobs/`.
#[doc(hidden)]
pub const CONFINED: &str = "drover.dev/confined";
/// A pod label: the pod's files that read Consul keys are kept in Secrets.
#[doc(hidden)]
pub const SECRET_FILES: &str = "drover.dev/secret-files";
/// A pod annotation: the files, separated by commas, for whose new content the pod is to be replaced.
#[doc(hidden)]
pub const STALE_FILES: &str = "drover.dev/stale-files";
/// A pod annotation that counts updates of its files. A change to it makes the kubelet look at them now.
#[doc(hidden)]
pub const FILE_UPDATES: &str = "drover.dev/file-updates";
/// A pod annotation: the restarts in place that its containers have been granted.
#[doc(hidden)]
pub const RESTARTS: &str = "drover.dev/restarts";
/// The annotation on a rendered file that says what it was rendered from.
#[doc(hidden)]
pub const STAMP: &str = "drover.dev/stamp";
/// The pod annotation that a dispatch's payload file is projected from.
#[doc(hidden)]
pub const PAYLOAD: &str = "drover.dev/payload";
/// The pod annotation that says which instance and attempt the pod is, and the ports it was given.
#[doc(hidden)]
pub const INSTANCE: &str = "drover.dev/instance";
/// Marks a Node or a Service that Drover created, as opposed to one that a user applied.
#[doc(hidden)]
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "drover");
