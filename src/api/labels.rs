//! The labels that Drover puts on what it creates.

/// On pods, versions and registrations: the Job's name, shortened if it is over 63 characters.
pub const JOB: &str = "drover.dev/job";
/// On pods and registrations: the group's name.
pub const GROUP: &str = "drover.dev/group";
/// On pods: the instance's number within its group, from 0.
pub const INDEX: &str = "drover.dev/index";
/// On registrations: the service's name.
pub const SERVICE: &str = "drover.dev/service";

/// The pod annotation that says which instance and attempt the pod is, and the ports it was given.
pub(crate) const INSTANCE: &str = "drover.dev/instance";
/// Marks a Node that Drover created, as opposed to one that a user applied.
pub(crate) const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "drover");
