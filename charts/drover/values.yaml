# One replica leads; the others keep warm caches and take over.
replicaCount: 2

image:
  # The image that `make image` builds, where your nodes can pull it.
  repository: drover
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Let an instance that fits nowhere stop Drover's pods of a lower PriorityClass.
preemption: false

controller:
  # direct: Drover sets nodeName where it can. scheduler: kube-scheduler binds every pod.
  binding: direct
  # Keep a connection to each kubelet, to notice a dead node in about a second. Without it, only leases tell.
  nodeLinks: true
  # How long a node that answers probes may go without a heartbeat, or say that it is not ready. At least 50s.
  maxSilence: 90s
  # How long a pod may stay Terminating on a Down node.
  terminatingRetention: 1h
  # Host ports that Drover hands out. They must be outside nodePortRange.
  dynamicPorts: 20000-29999
  # The API server's --service-node-port-range.
  nodePortRange: 30000-32767
  logFormat: text
  logLevel: info
# Host paths that hold the same data on every node, such as an NFS mount. An instance that writes to
# any other directory of its node stays on that node.
sharedPaths: []
extraArgs: []
extraEnv: []

tasks:
  # The image from which pods get drover-task. Empty means Drover's own. Every node must be able to pull it
  # without imagePullSecrets, which stay in Drover's namespace.
  image: ""
  # A Secret whose ca.crt pods trust for Vault, artifacts and registries, besides the public authorities.
  caSecret: ""

vault:
  # The URL at which pods reach Vault. Drover itself never calls it.
  address: ""
  # Where Vault has the JWT auth method that trusts this cluster, and the audience of its roles.
  authMount: jwt-drover
  audience: vault.io

nomadApi:
  # Serve Nomad's read API for services, on port 4646 of the Service <release>-nomad.
  enabled: false
  serviceType: ClusterIP
  # Namespaces that anyone may read without a token. "*" means all.
  anonymousNamespaces: []
  # Serve HTTPS. Turn it off only if something else, such as a mesh, encrypts the clients' tokens.
  tls: true
  # A Secret of yours with tls.crt and tls.key, which helm template and Argo CD need. Empty means a
  # certificate that the chart makes, whose authority is in the ConfigMap <release>-nomad-ca.
  tlsSecret: ""
  # More names and addresses for the chart's certificate, beside the Service's names and localhost.
  tlsHosts: []
  # How long a decision about a token is used, and how much longer while the API server is away.
  tokenTtl: 30s
  tokenGrace: 1h
  # For each replica.
  maxConnections: 4096

consul:
  # Mirror the registrations of these namespaces into the Consul at this URL.
  url: ""
  namespaces: []
  # This cluster's identity there, which no other may share. Empty means the UID of kube-system.
  cluster: ""
  # How often Consul is checked for changes that others have made.
  interval: 10s
  # Secrets with the keys token; ca.crt, which https needs; and tls.crt and tls.key.
  tokenSecret: ""
  caSecret: ""
  clientSecret: ""
  # The name in Consul's certificate. Empty means the URL's host.
  serverName: ""

crds:
  # The CRDs are upgraded with the release and outlive it.
  install: true

serviceAccount:
  create: true
  # Empty means the release's name. The fence refuses anything else that uses this account.
  name: ""
  annotations: {}

rbac:
  create: true
  # Let the built-in view role read Drover's resources.
  aggregateToView: true
  # Let the built-in edit and admin roles write Jobs, and so create pods through Drover.
  aggregateToEdit: false
  # The namespaces whose Secrets Drover may use, for templates' variables and keys. Each must exist.
  secretNamespaces: []

fence:
  # Have the API server refuse writes from a replica that does not hold the leader Lease.
  enabled: true

flowControl:
  # Give Drover's Lease and its reads of node leases their own share of the API server.
  enabled: true

# There is no limit: memory grows with the cluster, and a throttled leader misses renewals.
resources:
  requests:
    cpu: 50m
    memory: 64Mi

priorityClassName: system-cluster-critical
resourceQuota:
  # With a system- priority class, add the quota that GKE asks of a namespace that uses one.
  enabled: true
nodeSelector: {}
# Unless this has a podAntiAffinity, the chart adds a preferred one that keeps the replicas on different nodes.
affinity: {}
# Added to the toleration below.
tolerations: []
# How long a replica stays on a node that Kubernetes has marked unreachable.
unreachableTolerationSeconds: 10
# Added to the constraint that spreads the replicas over nodes.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}

podDisruptionBudget:
  enabled: true

networkPolicy:
  # The policy also lets the replicas reach each other, so that a standby can tell that the leader is dead.
  enabled: false
  # Most network plugins see the API server's own port, not its Service's.
  apiServerPorts: [443, 6443]
  # Drover keeps its links to these, and probes them to tell a dead node from a silent one.
  kubeletPorts: [10250]
  # NetworkPolicy peers that may read the metrics. Empty means any.
  metricsFrom: []
  # The same for the Nomad API.
  nomadApiFrom: []

serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  # Installs Drover's alerts. Needs the Prometheus Operator's CRDs.
  enabled: false
  labels: {}
