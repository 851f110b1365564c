//! The keys of a job in the JSON form.

use super::field::{
    BlockShape, Field, Rule, blocks, duration, field, label, map, opaque, plain, settings, skipped,
};

const ATTRIBUTE: Field = plain("LTarget").named("attribute");
const OPERATOR: Field = plain("Operand").named("operator").or("=");
const VALUE: Field = plain("RTarget").named("value");
const WEIGHT: Field = plain("Weight").or("50");
const CONSTRAINTS: Field = blocks("Constraints", "constraint", &[ATTRIBUTE, OPERATOR, VALUE]);
const AFFINITIES: Field = blocks("Affinities", "affinity", &[ATTRIBUTE, OPERATOR, VALUE, WEIGHT]);
const TARGETS: Field = blocks("SpreadTarget", "target", &[label("Value"), plain("Percent").even_zero()]);
const SPREADS: Field = blocks("Spreads", "spread", &[plain("Attribute"), WEIGHT, TARGETS]);
const UPDATE: Field = settings("Update", "update", UPDATE_KEYS);
const MIGRATE: Field = settings("Migrate", "migrate", MIGRATE_KEYS);
const RESTART: Field = settings("RestartPolicy", "restart", RESTART_KEYS);
const NETWORKS: Field = settings("Networks", "network", NETWORK);
const SERVICES: Field = blocks("Services", "service", SERVICE);
const IDENTITY: Field = settings("Identity", "identity", IDENTITY_KEYS);
const CONSUL: Field =
    settings("Consul", "consul", &[plain("Namespace"), plain("Cluster").or("default"), plain("Partition")]);
const CHECK_RESTART: Field = settings(
    "CheckRestart",
    "check_restart",
    &[plain("Limit"), duration("Grace").even_zero(), plain("IgnoreWarnings")],
);

pub const JOB: BlockShape = &[
    label("ID"),
    plain("Name"),
    plain("Region").or("global"),
    plain("Namespace"),
    plain("Type").or("service"),
    plain("Priority").or("50"),
    plain("AllAtOnce"),
    plain("Datacenters").or("*"),
    plain("NodePool"),
    CONSTRAINTS,
    AFFINITIES,
    SPREADS,
    blocks("TaskGroups", "group", GROUP),
    UPDATE,
    MIGRATE,
    settings("Reschedule", "reschedule", RESCHEDULE),
    blocks("Periodic", "periodic", PERIODIC),
    blocks("ParameterizedJob", "parameterized", PARAMETERIZED),
    map("Meta"),
    opaque("Multiregion"),
    opaque("UI"),
    plain("ConsulNamespace"),
    plain("VaultNamespace"),
    plain("Stop"),
    field("ParentID", Rule::Run("this is one run of a periodic or parameterized job, not that job itself")),
    field("Payload", Rule::Run("this is a dispatched run, whose payload cannot be imported")),
    skipped("Dispatched"),
    skipped("DispatchIdempotencyToken"),
    skipped("ConsulToken"),
    skipped("VaultToken"),
    skipped("NomadTokenID"),
    skipped("Status"),
    skipped("StatusDescription"),
    skipped("Stable"),
    skipped("Version"),
    skipped("VersionTag"),
    skipped("SubmitTime"),
    skipped("CreateIndex"),
    skipped("ModifyIndex"),
    skipped("JobModifyIndex"),
];

const GROUP: BlockShape = &[
    label("Name"),
    plain("Count").even_zero(),
    CONSTRAINTS,
    AFFINITIES,
    SPREADS,
    blocks("Tasks", "task", TASK),
    field("Volumes", Rule::Named(VOLUME)).named("volume"),
    RESTART,
    settings("ReschedulePolicy", "reschedule", RESCHEDULE),
    UPDATE,
    MIGRATE,
    settings("Disconnect", "disconnect", DISCONNECT),
    settings("EphemeralDisk", "ephemeral_disk", DISK),
    NETWORKS,
    SERVICES,
    map("Meta"),
    duration("ShutdownDelay"),
    duration("StopAfterClientDisconnect"),
    duration("MaxClientDisconnect"),
    plain("PreventRescheduleOnLost"),
    blocks("Scaling", "scaling", SCALING),
    CONSUL,
];

const TASK: BlockShape = &[
    label("Name"),
    plain("Driver"),
    plain("User"),
    plain("Kind"),
    plain("Leader"),
    map("Config"),
    map("Env"),
    map("Meta"),
    CONSTRAINTS,
    AFFINITIES,
    SERVICES,
    RESTART,
    CONSUL,
    blocks("Lifecycle", "lifecycle", &[plain("Hook"), plain("Sidecar")]),
    settings("Resources", "resources", RESOURCES),
    duration("KillTimeout").or("5s"),
    plain("KillSignal"),
    duration("ShutdownDelay"),
    settings("LogConfig", "logs", LOGS),
    blocks("Artifacts", "artifact", ARTIFACT),
    blocks("Templates", "template", TEMPLATE),
    blocks("VolumeMounts", "volume_mount", VOLUME_MOUNT),
    settings("DispatchPayload", "dispatch_payload", &[plain("File")]),
    IDENTITY,
    settings("Identities", "identity", IDENTITY_KEYS),
    blocks("Actions", "action", &[label("Name"), plain("Command"), plain("Args")]),
    blocks("Vault", "vault", VAULT),
    opaque("Schedule"),
    opaque("Secrets").named("secret"),
    opaque("ScalingPolicies").named("scaling"),
    opaque("CSIPluginConfig").named("csi_plugin"),
];

const RESOURCES: BlockShape = &[
    plain("CPU").or("100"),
    plain("Cores"),
    plain("MemoryMB").named("memory").or("300"),
    plain("MemoryMaxMB").named("memory_max"),
    plain("DiskMB").named("disk"),
    plain("SecretsMB").named("secrets"),
    plain("IOPS"),
    NETWORKS,
    blocks("Devices", "device", &[label("Name"), plain("Count").or("1"), CONSTRAINTS, AFFINITIES]),
    opaque("NUMA"),
];

const NETWORK: BlockShape = &[
    plain("Mode"),
    plain("Device"),
    plain("CIDR"),
    plain("IP"),
    plain("Hostname"),
    plain("MBits").named("mbits"),
    settings("DNS", "dns", &[plain("Servers"), plain("Searches"), plain("Options")]),
    blocks("ReservedPorts", "port", PORT),
    blocks("DynamicPorts", "port", PORT),
    opaque("CNI"),
];

const PORT: BlockShape = &[
    label("Label"),
    plain("Value").named("static"),
    plain("To"),
    plain("HostNetwork").or("default"),
    plain("IgnoreCollision"),
];

const SERVICE: BlockShape = &[
    skipped("Id"),
    plain("Name"),
    plain("Provider").or("consul"),
    plain("Cluster").or("default"),
    plain("Kind"),
    plain("Tags"),
    plain("CanaryTags"),
    plain("EnableTagOverride"),
    plain("PortLabel").named("port"),
    plain("AddressMode").or("auto"),
    plain("Address"),
    plain("TaskName").named("task"),
    plain("OnUpdate").or("require_healthy"),
    map("Meta"),
    map("CanaryMeta"),
    map("TaggedAddresses"),
    blocks("Checks", "check", CHECK),
    CHECK_RESTART,
    IDENTITY,
    opaque("Connect"),
    opaque("Weights"),
];

const CHECK: BlockShape = &[
    skipped("Id"),
    plain("Name"),
    plain("Type"),
    plain("Command"),
    plain("Args"),
    plain("Path"),
    plain("Protocol"),
    plain("Method"),
    plain("Body"),
    plain("Expose"),
    plain("AddressMode"),
    plain("Advertise"),
    plain("InitialStatus"),
    plain("Notes"),
    plain("TLSServerName"),
    plain("TLSSkipVerify"),
    plain("GRPCService"),
    plain("GRPCUseTLS"),
    plain("SuccessBeforePassing"),
    plain("FailuresBeforeCritical"),
    plain("FailuresBeforeWarning"),
    plain("PortLabel").named("port"),
    plain("TaskName").named("task"),
    plain("OnUpdate"),
    duration("Interval"),
    duration("Timeout"),
    map("Header"),
    CHECK_RESTART,
];

const TEMPLATE: BlockShape = &[
    plain("SourcePath").named("source"),
    plain("DestPath").named("destination"),
    plain("EmbeddedTmpl").named("data"),
    plain("ChangeMode").or("restart"),
    plain("ChangeSignal"),
    blocks("ChangeScript", "change_script", CHANGE_SCRIPT),
    plain("Once"),
    duration("Splay").or("5s"),
    plain("Perms").or("0644"),
    plain("Uid").or("-1"),
    plain("Gid").or("-1"),
    plain("LeftDelim").named("left_delimiter").or("{{"),
    plain("RightDelim").named("right_delimiter").or("}}"),
    plain("Envvars").named("env"),
    plain("ErrMissingKey").named("error_on_missing_key"),
    skipped("VaultGrace"),
    settings("Wait", "wait", &[duration("Min"), duration("Max")]),
];

const VAULT: BlockShape = &[
    plain("Role"),
    plain("Namespace"),
    plain("Cluster").or("default"),
    plain("Policies"),
    plain("Env").or("true").even_zero(),
    plain("DisableFile"),
    plain("ChangeMode").or("restart"),
    plain("ChangeSignal").or("SIGHUP"),
    plain("AllowTokenExpiration"),
];

const CHANGE_SCRIPT: BlockShape =
    &[plain("Command"), plain("Args"), duration("Timeout").or("5s"), plain("FailOnError")];

const ARTIFACT: BlockShape = &[
    plain("GetterSource").named("source"),
    plain("RelativeDest").named("destination").or("local/"),
    plain("GetterMode").named("mode").or("any"),
    plain("GetterInsecure").named("insecure"),
    map("GetterOptions").named("options"),
    map("GetterHeaders").named("headers"),
    plain("Chown"),
];

const VOLUME: BlockShape = &[
    skipped("Name"),
    plain("Type"),
    plain("Source"),
    plain("ReadOnly"),
    plain("Sticky"),
    plain("AccessMode"),
    plain("AttachmentMode"),
    plain("PerAlloc"),
    settings("MountOptions", "mount_options", &[plain("FSType"), plain("MountFlags")]),
];

const VOLUME_MOUNT: BlockShape = &[
    plain("Volume"),
    plain("Destination"),
    plain("ReadOnly"),
    plain("PropagationMode").or("private"),
    plain("SELinuxLabel").named("selinux_label"),
];

const IDENTITY_KEYS: BlockShape = &[
    plain("Name").or("default"),
    plain("Audience").named("aud").or("nomadproject.io"),
    plain("ChangeMode"),
    plain("ChangeSignal"),
    plain("Env"),
    plain("File"),
    plain("Filepath"),
    plain("ServiceName"),
    duration("TTL"),
];

const LOGS: BlockShape = &[
    plain("MaxFiles").or("10"),
    plain("MaxFileSizeMB").named("max_file_size").or("10"),
    plain("Enabled").or("true"),
    plain("Disabled"),
];

const DISK: BlockShape = &[plain("SizeMB").named("size").or("300"), plain("Sticky"), plain("Migrate")];

const DISCONNECT: BlockShape = &[
    duration("LostAfter"),
    duration("StopOnClientAfter"),
    plain("Replace").or("true"),
    plain("Reconcile").or("best_score"),
    plain("Spares").even_zero(),
];

const SCALING: BlockShape = &[
    plain("Min").even_zero(),
    plain("Max").even_zero(),
    plain("Enabled").or("true"),
    map("Policy"),
    plain("Type").or("horizontal"),
    skipped("ID"),
    skipped("Namespace"),
    skipped("Target"),
    skipped("CreateIndex"),
    skipped("ModifyIndex"),
];

const PERIODIC: BlockShape = &[
    plain("Enabled").or("true"),
    plain("Spec").named("cron"),
    plain("Specs").named("crons"),
    plain("SpecType").or("cron"),
    plain("ProhibitOverlap"),
    plain("TimeZone").or("UTC"),
];

const PARAMETERIZED: BlockShape =
    &[plain("Payload").or("optional"), plain("MetaRequired"), plain("MetaOptional")];

const UPDATE_KEYS: BlockShape = &[
    plain("MaxParallel").even_zero(),
    plain("HealthCheck").even_zero(),
    duration("MinHealthyTime").even_zero(),
    duration("HealthyDeadline").even_zero(),
    duration("ProgressDeadline").even_zero(),
    duration("Stagger").even_zero(),
    plain("Canary").even_zero(),
    plain("AutoRevert").even_zero(),
    plain("AutoPromote").even_zero(),
];

const MIGRATE_KEYS: BlockShape = &[
    plain("MaxParallel").even_zero(),
    plain("HealthCheck").even_zero(),
    duration("MinHealthyTime").even_zero(),
    duration("HealthyDeadline").even_zero(),
];

const RESTART_KEYS: BlockShape = &[
    plain("Attempts").even_zero(),
    duration("Interval").even_zero(),
    duration("Delay").even_zero(),
    plain("Mode").even_zero(),
    plain("RenderTemplates").even_zero(),
];

const RESCHEDULE: BlockShape = &[
    plain("Attempts").even_zero(),
    duration("Interval").even_zero(),
    duration("Delay").even_zero(),
    plain("DelayFunction").even_zero(),
    duration("MaxDelay").even_zero(),
    plain("Unlimited").even_zero(),
];
