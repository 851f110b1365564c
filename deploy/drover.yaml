# Generated from charts/drover by `make generate`. Do not edit.
# Install with: kubectl apply -f crds/ -f deploy/drover.yaml
# Remove with:  kubectl delete -f deploy/drover.yaml -l 'app.kubernetes.io/component notin (fence-anchor,namespace)'
apiVersion: v1
kind: Namespace
metadata:
  name: drover-system
  labels:
    app.kubernetes.io/component: namespace
    pod-security.kubernetes.io/enforce: restricted
---
# GKE admits pods of a system priority class only to namespaces that have a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: drover-critical-pods
  namespace: "drover-system"
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  hard:
    # A permit rather than a limit: replicas on dead nodes count, and so do others' pods in this namespace.
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: ["system-cluster-critical"]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: drover
  namespace: "drover-system"
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: drover
      app.kubernetes.io/instance: "drover"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "drover"
  namespace: "drover-system"
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover-controller
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [drover.dev]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [drover.dev]
    resources: [nodes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [drover.dev]
    resources: [serviceregistrations]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [drover.dev]
    resources: [jobs/status, nodes/status, serviceregistrations/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # A resize is how a container is restarted in place.
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # A failed readiness check leaves its answer only in the pod's Events.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
# Bound only by RoleBindings, one namespace at a time.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover-secrets
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, create, update, patch, delete]
---
# For people and pipelines. A RoleBinding makes it "may deploy in this one namespace".
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover-deployer
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [drover.dev]
    resources: [jobs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [drover.dev]
    resources: [jobs/scale]
    verbs: [get, update, patch]
  - apiGroups: [drover.dev]
    resources: [serviceregistrations]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch]
  # `job plan` tries a pod as a dry run, and `alloc stop` stops one. A Job can make any such pod anyway.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events, persistentvolumeclaims, limitranges]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drover-view
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [drover.dev]
    resources: [jobs, nodes, serviceregistrations]
    verbs: [get, list, watch]
  - apiGroups: [drover.dev]
    resources: [jobs/scale, jobs/status]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drover-controller
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: drover-controller
subjects:
  - kind: ServiceAccount
    name: "drover"
    namespace: "drover-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drover-heartbeats
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drover-election
  namespace: "drover-system"
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [drover]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drover-heartbeats
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: drover-heartbeats
subjects:
  - kind: ServiceAccount
    name: "drover"
    namespace: "drover-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drover-election
  namespace: "drover-system"
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: drover-election
subjects:
  - kind: ServiceAccount
    name: "drover"
    namespace: "drover-system"
---
apiVersion: v1
kind: Service
metadata:
  name: drover-metrics
  namespace: "drover-system"
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
  ports:
    - name: metrics
      port: 8080
      targetPort: http
---
# Pods that render their own files say here what they need.
apiVersion: v1
kind: Service
metadata:
  name: drover-tasks
  namespace: "drover-system"
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
  ports:
    - name: tasks
      port: 8081
      targetPort: tasks
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: drover
  namespace: "drover-system"
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    # A replica stops only after its successor's caches are warm.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: drover
      app.kubernetes.io/instance: "drover"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: drover
        app.kubernetes.io/instance: "drover"
        app.kubernetes.io/version: "0.1.0"
        drover.dev/replica-of: "drover"
    spec:
      serviceAccountName: "drover"
      automountServiceAccountToken: true
      enableServiceLinks: false
      priorityClassName: "system-cluster-critical"
      # Drover exits within seconds of SIGTERM. The long grace is for a replica that is evicted
      # because its kubelet lost the API server: it gets no signal, and its token stays valid
      # through the grace period, so it keeps working even if its replacement has nowhere to run.
      terminationGracePeriodSeconds: 300
      tolerations:
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 10
      topologySpreadConstraints:
        # Replicas share a node only when no other node is usable. Each revision is counted
        # alone, so a rollout needs no spare node and still ends with the replicas apart.
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: drover
              app.kubernetes.io/instance: "drover"
      affinity:
        # The leader deletes a replica on a dead node before Kubernetes knows of the death. Unlike the
        # spread, this still counts that pod, and so keeps its successor off the same node.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: drover
                    app.kubernetes.io/instance: "drover"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: "drover:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            # The fence compares the Lease's holder with the pod name in the request's token.
            - --identity=$(POD_NAME)
            - --lease-namespace=drover-system
            - --lease-name=drover
            - --listen=[::]:8080
            - --log-format=text
            - "--log-level=info"
            - --binding=direct
            - --max-silence=90s
            - --terminating-retention=1h
            - --dynamic-ports=20000-29999
            - --node-port-range=30000-32767
            - "--task-image=drover:0.1.0"
            - --task-listen=[::]:8081
            - --task-url=http://drover-tasks.drover-system.svc:8081
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: DROVER_ADVERTISE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: http
              containerPort: 8080
            - name: tasks
              containerPort: 8081
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            # A hung process is not given the pod's long grace.
            terminationGracePeriodSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
# Kubernetes protects the elections of kube-system only. Without this, all of Drover's requests are
# one flow, in which a renewal of its Lease waits behind its own pod writes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: drover-leases
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration:
    name: drover-leases
  # Ahead of Kubernetes' schemas for service accounts, at 900 and 9000.
  matchingPrecedence: 300
  # Two flows, so that a burst of reads of node leases does not delay a renewal either.
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: "drover"
            namespace: "drover-system"
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["drover-system"]
          verbs: [get, create, update]
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [kube-node-lease]
          verbs: [get, list, watch]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: drover-leases
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  type: Limited
  limited:
    # About 2% of a stock API server's seats. None is lent, since a loan takes seconds to call in.
    nominalConcurrencyShares: 5
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing:
        queues: 16
        handSize: 4
        queueLengthLimit: 50
---
# When the last bound policy with a Lease parameter is removed, kube-apiserver stops watching
# Leases for admission and does not resume until it restarts. A fence installed after that sees
# the old holder forever and refuses the real leader. This policy and its binding match no
# request; they outlive the release to keep that watch open.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drover-fence-anchor
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: fence-anchor
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  matchConstraints:
    resourceRules:
      - apiGroups: [drover.dev]
        apiVersions: ["*"]
        operations: [CONNECT]
        resources: [nothing]
  validations:
    - expression: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: drover-fence
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  # Fail would refuse every user while an API server has yet to load its Leases.
  # An error therefore admits the request, so the conditions must handle every missing field.
  failurePolicy: Ignore
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [pods, pods/eviction, pods/resize, services, configmaps, secrets, serviceaccounts]
      - apiGroups: [discovery.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [endpointslices]
      - apiGroups: [apps]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [controllerrevisions]
      - apiGroups: [drover.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*/*"]
      - apiGroups: [events.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [events]
  # The API server converts the whole object for each kind of expression that it reaches. So the
  # conditions decide, and the leader's writes never reach the validation.
  matchConditions:
    - name: from-drover
      expression: request.userInfo.username == 'system:serviceaccount:drover-system:drover'
    - name: not-from-the-holder
      expression: >-
        !(params.?spec.?holderIdentity.orValue('') in
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]))
  validations:
    - expression: "false"
      # The controller recognises a refusal by the words "not the Drover leader".
      message: "not the Drover leader: only the pod that holds the Lease drover-system/drover may write"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drover-fence-anchor
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: fence-anchor
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: drover-fence-anchor
  validationActions: [Audit]
  paramRef:
    name: drover
    namespace: "drover-system"
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drover-fence-labelled
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: drover-fence
  validationActions: [Deny]
  paramRef:
    name: drover
    namespace: "drover-system"
    # The Lease is looked up before matchConditions: Deny would refuse every user while it is missing.
    parameterNotFoundAction: Allow
  # Other workloads' objects never reach the policy.
  matchResources:
    objectSelector:
      matchExpressions:
        - key: drover.dev/job
          operator: Exists
    resourceRules:
      - apiGroups: ["", apps]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [pods, pods/resize, controllerrevisions, configmaps, secrets, serviceaccounts]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drover-fence-services
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: drover-fence
  validationActions: [Deny]
  paramRef:
    name: drover
    namespace: "drover-system"
    # The Lease is looked up before matchConditions: Deny would refuse every user while it is missing.
    parameterNotFoundAction: Allow
  # A Service may be shared by several Jobs, so it has no Job's label.
  matchResources:
    objectSelector:
      matchExpressions:
        - key: drover.dev/service
          operator: Exists
    resourceRules:
      - apiGroups: ["", discovery.k8s.io]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [services, endpointslices]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: drover-fence-unlabelled
  labels:
    app.kubernetes.io/name: drover
    app.kubernetes.io/instance: "drover"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: drover-fence
  validationActions: [Deny]
  paramRef:
    name: drover
    namespace: "drover-system"
    # The Lease is looked up before matchConditions: Deny would refuse every user while it is missing.
    parameterNotFoundAction: Allow
  # These carry no label to select on: an Eviction does not have its pod's.
  matchResources:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [pods/eviction]
      - apiGroups: [drover.dev, events.k8s.io]
        apiVersions: ["*"]
        operations: ["*"]
        resources: ["*/*"]
