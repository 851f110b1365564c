---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodes.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: Node
    plural: nodes
    shortNames:
    - dnode
    singular: node
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.eligible
      name: Eligible
      type: boolean
    - jsonPath: .spec.datacenter
      name: Datacenter
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drained")].status
      name: Drained
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Node holds Drover's settings for the Kubernetes node of the same name, and
          says whether it is alive.
        properties:
          spec:
            default: {}
            description: An operator's settings for the Kubernetes node of the same name.
            properties:
              class:
                description: The node's class, which constraints read as `node.class`.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              datacenter:
                default: dc1
                description: >-
                  The node's datacenter, which pods read as `NOMAD_DC` and constraints as
                  `node.datacenter`.
                maxLength: 63
                minLength: 1
                type: string
              drain:
                description: Move Drover's work off the node, and give it no more until this is removed.
                nullable: true
                properties:
                  deadline:
                    description: >-
                      What is still there after this long is stopped, whatever its limits say.
                      Defaults to 1h.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                      rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                  ignoreSystemJobs:
                    description: Leave the instances of System and SysBatch Jobs running.
                    type: boolean
                type: object
              eligible:
                default: true
                description: Whether the node takes new work. Turning it off moves nothing.
                type: boolean
              forceDown:
                description: |-
                  Your word that this silent node is dead. It goes Down as soon as a heartbeat is overdue, and its
                  at-most-one instances start elsewhere. Drover clears the field if the node's lease is renewed.
                type: boolean
              hostNetworks:
                additionalProperties:
                  maxLength: 45
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      must be the node's own IPv4 or IPv6 address in that network, such as 10.0.0.5,
                      and not a range
                    rule: isIP(self) && (ip(self).isGlobalUnicast() || ip(self).isLoopback())
                description: |-
                  The node's own address in each network that a port's `hostNetwork` may name: `private: 10.0.0.5`.
                  Every node has `loopback`, which is 127.0.0.1 unless it is set here.
                maxProperties: 32
                type: object
              hostVolumes:
                additionalProperties:
                  description: A directory of a node.
                  properties:
                    path:
                      description: Its absolute path.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path
                        rule: self.matches(r'^/')
                    readOnly:
                      description: Only groups that mount it read-only fit.
                      type: boolean
                  required:
                  - path
                  type: object
                description: >-
                  The directories that groups may ask for as `hostVolumes`, by name. Each must
                  exist.
                maxProperties: 256
                type: object
              meta:
                additionalProperties:
                  maxLength: 1024
                  type: string
                description: Keys and values that constraints read as `meta.<key>`.
                maxProperties: 64
                type: object
              pool:
                default: default
                description: The node's pool, which constraints read as `node.pool`.
                maxLength: 63
                minLength: 1
                type: string
              rawExec:
                description: >-
                  Take tasks of the driver `RawExec`, which run on the node itself with no
                  confinement.
                type: boolean
              reservedPorts:
                description: "Host ports that Drover never gives to a pod, as ranges: `22,8000-8999`."
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must be numbers and ranges, such as 22,8000-8100
                  rule: self.matches(r'^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$')
                - message: a port is over 65535
                  rule: self.findAll('[0-9]+').all(port, int(port) <= 65535)
                - message: "a range is reversed: write the lower port first"
                  rule: >-
                    self.findAll('[0-9]+-[0-9]+').all(r, int(r.split('-')[0]) <=
                    int(r.split('-')[1]))
            type: object
          status:
            default:
              observedGeneration: -1
            description: Drover's verdict on a node.
            nullable: true
            properties:
              conditions:
                description: |-
                  `Ready` is True in the Ready phase; its reason says what Drover observed. While the node
                  drains, `Drained` says whether it is empty.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              confirmedDead:
                description: >-
                  The node is Down, and `spec.forceDown` or the out-of-service taint vouches that
                  it runs nothing.
                type: boolean
              earlierFailovers:
                description: Up to four failovers before the last, the newest first.
                items:
                  description: >-
                    The steps of one failover, by the leader's clock. One that did not happen is
                    left out.
                  properties:
                    displaced:
                      description: >-
                        The Service instances that it ran, for as long as any of them is not ready
                        again.
                      items:
                        description: An instance whose node went Down.
                        properties:
                          group:
                            description: Its group's name.
                            type: string
                          index:
                            description: Its index.
                            format: uint16
                            maximum: 65535.0
                            minimum: 0.0
                            type: integer
                          job:
                            description: Its Job's name.
                            type: string
                          namespace:
                            description: Its Job's namespace.
                            type: string
                        required:
                        - group
                        - index
                        - job
                        - namespace
                        type: object
                      type: array
                    down:
                      description: When it went Down.
                      format: date-time
                      nullable: true
                      type: string
                    lastAnswer:
                      description: When the node last answered, or renewed its lease.
                      format: date-time
                      nullable: true
                      type: string
                    serving:
                      description: When the last of its Service instances was ready again.
                      format: date-time
                      nullable: true
                      type: string
                    spareRunning:
                      description: When the first spare for one of its pods was running.
                      format: date-time
                      nullable: true
                      type: string
                    withdrawn:
                      description: When the first of its registrations was withheld.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              flaps:
                description: >-
                  How often the node has gone Down without a long calm between. Each time doubles
                  its settling time.
                format: uint32
                minimum: 0.0
                type: integer
              lastFailover:
                description: The times of the last failover from this node.
                nullable: true
                properties:
                  displaced:
                    description: >-
                      The Service instances that it ran, for as long as any of them is not ready
                      again.
                    items:
                      description: An instance whose node went Down.
                      properties:
                        group:
                          description: Its group's name.
                          type: string
                        index:
                          description: Its index.
                          format: uint16
                          maximum: 65535.0
                          minimum: 0.0
                          type: integer
                        job:
                          description: Its Job's name.
                          type: string
                        namespace:
                          description: Its Job's namespace.
                          type: string
                      required:
                      - group
                      - index
                      - job
                      - namespace
                      type: object
                    type: array
                  down:
                    description: When it went Down.
                    format: date-time
                    nullable: true
                    type: string
                  lastAnswer:
                    description: When the node last answered, or renewed its lease.
                    format: date-time
                    nullable: true
                    type: string
                  serving:
                    description: When the last of its Service instances was ready again.
                    format: date-time
                    nullable: true
                    type: string
                  spareRunning:
                    description: When the first spare for one of its pods was running.
                    format: date-time
                    nullable: true
                    type: string
                  withdrawn:
                    description: When the first of its registrations was withheld.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              linkDown:
                description: |-
                  Only the lease would show the node's death, since Drover cannot keep a standing connection to its kubelet, or
                  that connection has flapped.
                type: boolean
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes; -1 until Drover has seen
                  the Node.
                format: int64
                type: integer
              phase:
                description: |-
                  `Ready`: the node renews its lease. `Suspect`: it is silent, unreachable or not ready, but may soon be back,
                  so it keeps its work and takes no more. `Down`: its work is replaced.
                enum:
                - Ready
                - Suspect
                - Down
                - null
                nullable: true
                type: string
              renewTime:
                description: >-
                  While Suspect or Down for its silence, the lease's last `renewTime`. Only a
                  different value makes the node Ready.
                format: date-time
                nullable: true
                type: string
              settling:
                description: >-
                  The node is back from being Down, and takes no new work until it has stayed up
                  for a while.
                type: boolean
              unreachable:
                description: |-
                  The node is Suspect, and its host does not answer while others do. Its registrations are withheld and spares
                  stand in for its pods, until it answers, renews its lease or goes Down.
                type: boolean
            type: object
        required:
        - spec
        title: Node
        type: object
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.unreachable
    - jsonPath: .spec.eligible
    - jsonPath: .spec.datacenter
    - jsonPath: .spec.pool
    served: true
    storage: true
    subresources:
      status: {}
