---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: Job
    plural: jobs
    shortNames:
    - djob
    singular: job
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.desired
      name: Desired
      type: integer
    - jsonPath: .status.ready
      name: Ready
      type: integer
    - jsonPath: .status.updated
      name: Updated
      type: integer
    - jsonPath: .status.version
      name: Version
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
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
        description: A Job runs groups of pods, and replaces them when they or their nodes fail.
        properties:
          spec:
            description: "What to run: one or more groups of identical instances."
            properties:
              affinities:
                description: Tests that make a node more or less attractive, for every group.
                items:
                  description: A test that makes a node more or less attractive.
                  properties:
                    attribute:
                      description: What of the node to test, as in a constraint.
                      maxLength: 400
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be an attribute that starts with node., attr., meta. or label., such as
                          ${meta.rack}
                        rule: self.matches(r'^(\$\{)?(node|attr|meta|label)\.[^}]+\}?$')
                    operator:
                      default: "="
                      description: How to test it.
                      enum:
                      - "="
                      - ==
                      - is
                      - "!="
                      - not
                      - <
                      - <=
                      - ">"
                      - ">="
                      - regexp
                      - version
                      - semver
                      - set_contains
                      - set_contains_all
                      - set_contains_any
                      - is_set
                      - is_not_set
                      - distinct_hosts
                      - distinct_property
                      type: string
                    value:
                      description: What to test it against.
                      maxLength: 1024
                      nullable: true
                      type: string
                    weight:
                      description: From -100, to avoid the nodes that pass, to 100, to seek them. Defaults to 50.
                      format: int8
                      maximum: 100.0
                      minimum: -100.0
                      nullable: true
                      type: integer
                  required:
                  - attribute
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .operator
                    message: distinct_hosts and distinct_property are constraints only
                    rule: "!(self.operator in ['distinct_hosts', 'distinct_property'])"
                  - fieldPath: .value
                    message: is_set and is_not_set take no value, and comparisons need one
                    rule: has(self.value) != (self.operator in ['is_set', 'is_not_set'])
                  - fieldPath: .weight
                    message: a weight of 0 would have no effect
                    rule: self.?weight.orValue(50) != 0
                maxItems: 32
                type: array
              algorithm:
                description: "`BinPack`, the default, prefers the fullest node that fits. `Spread` prefers the emptiest."
                enum:
                - BinPack
                - Spread
                type: string
              constraints:
                description: >-
                  Tests that a node must pass, for every group. An instance on a node that stops
                  passing is moved.
                items:
                  description: A test that a node must pass.
                  properties:
                    attribute:
                      description: |-
                        What of the node to test: `meta.<key>`, `label.<key>`, `node.datacenter`, `node.class`, `node.pool`,
                        `node.unique.name`, `node.unique.id`, or an `attr.` name such as `attr.cpu.arch`.
                      maxLength: 400
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be an attribute that starts with node., attr., meta. or label., such as
                          ${meta.rack}
                        rule: self.matches(r'^(\$\{)?(node|attr|meta|label)\.[^}]+\}?$')
                    operator:
                      default: "="
                      description: How to test it.
                      enum:
                      - "="
                      - ==
                      - is
                      - "!="
                      - not
                      - <
                      - <=
                      - ">"
                      - ">="
                      - regexp
                      - version
                      - semver
                      - set_contains
                      - set_contains_all
                      - set_contains_any
                      - is_set
                      - is_not_set
                      - distinct_hosts
                      - distinct_property
                      type: string
                    value:
                      description: What to test it against.
                      maxLength: 1024
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .attribute
                    message: distinct_hosts takes no attribute, and every other operator needs one
                    rule: has(self.attribute) == (self.operator != 'distinct_hosts')
                  - fieldPath: .value
                    message: is_set, is_not_set and distinct_hosts take no value, and comparisons need one
                    rule: >-
                      self.operator == 'distinct_property' || has(self.value) != (self.operator in
                      ['is_set', 'is_not_set', 'distinct_hosts'])
                  - fieldPath: .value
                    message: >-
                      the value of distinct_property is the most instances for one value, from 1 to
                      9999
                    rule: >-
                      self.operator != 'distinct_property' || !has(self.value) ||
                      self.value.matches('^[1-9][0-9]{0,3}$')
                maxItems: 32
                type: array
              count:
                description: |-
                  The number of instances, for a Job with a single group that has no `count` of its own.
                  This is the field that `kubectl scale` sets.
                format: uint16
                maximum: 10000.0
                minimum: 0.0
                nullable: true
                type: integer
              deadline:
                description: |-
                  How long one run of a Batch Job may take, waiting for room and retries included. The instances that have not
                  finished by then are stopped, and have failed.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                  rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
              dispatch:
                description: Make this Job one run of a parameterized Job, of the same type.
                nullable: true
                properties:
                  idempotencyKey:
                    description: >-
                      Of the dispatches of one Job that share a key, one runs; the others finish as
                      `Duplicate`.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  job:
                    description: >-
                      The parameterized Job, in this namespace. The run uses its spec as it is when
                      the run is accepted.
                    maxLength: 253
                    minLength: 1
                    type: string
                  meta:
                    additionalProperties:
                      maxLength: 1024
                      type: string
                    description: Values for its meta keys, which pods read as `NOMAD_META_<key>`.
                    maxProperties: 64
                    type: object
                  payload:
                    description: Text that pods find in a file.
                    maxLength: 16384
                    nullable: true
                    type: string
                required:
                - job
                type: object
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              groups:
                description: The groups. Each instance of a group is one pod.
                items:
                  description: A set of identical instances.
                  properties:
                    affinities:
                      description: Tests that make a node more or less attractive, besides the Job's.
                      items:
                        description: A test that makes a node more or less attractive.
                        properties:
                          attribute:
                            description: What of the node to test, as in a constraint.
                            maxLength: 400
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be an attribute that starts with node., attr., meta. or label., such as
                                ${meta.rack}
                              rule: self.matches(r'^(\$\{)?(node|attr|meta|label)\.[^}]+\}?$')
                          operator:
                            default: "="
                            description: How to test it.
                            enum:
                            - "="
                            - ==
                            - is
                            - "!="
                            - not
                            - <
                            - <=
                            - ">"
                            - ">="
                            - regexp
                            - version
                            - semver
                            - set_contains
                            - set_contains_all
                            - set_contains_any
                            - is_set
                            - is_not_set
                            - distinct_hosts
                            - distinct_property
                            type: string
                          value:
                            description: What to test it against.
                            maxLength: 1024
                            nullable: true
                            type: string
                          weight:
                            description: From -100, to avoid the nodes that pass, to 100, to seek them. Defaults to 50.
                            format: int8
                            maximum: 100.0
                            minimum: -100.0
                            nullable: true
                            type: integer
                        required:
                        - attribute
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .operator
                          message: distinct_hosts and distinct_property are constraints only
                          rule: "!(self.operator in ['distinct_hosts', 'distinct_property'])"
                        - fieldPath: .value
                          message: is_set and is_not_set take no value, and comparisons need one
                          rule: has(self.value) != (self.operator in ['is_set', 'is_not_set'])
                        - fieldPath: .weight
                          message: a weight of 0 would have no effect
                          rule: self.?weight.orValue(50) != 0
                      maxItems: 32
                      type: array
                    constraints:
                      description: >-
                        Tests that a node must pass, besides the Job's. An instance on a node that
                        stops passing is moved.
                      items:
                        description: A test that a node must pass.
                        properties:
                          attribute:
                            description: |-
                              What of the node to test: `meta.<key>`, `label.<key>`, `node.datacenter`, `node.class`, `node.pool`,
                              `node.unique.name`, `node.unique.id`, or an `attr.` name such as `attr.cpu.arch`.
                            maxLength: 400
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be an attribute that starts with node., attr., meta. or label., such as
                                ${meta.rack}
                              rule: self.matches(r'^(\$\{)?(node|attr|meta|label)\.[^}]+\}?$')
                          operator:
                            default: "="
                            description: How to test it.
                            enum:
                            - "="
                            - ==
                            - is
                            - "!="
                            - not
                            - <
                            - <=
                            - ">"
                            - ">="
                            - regexp
                            - version
                            - semver
                            - set_contains
                            - set_contains_all
                            - set_contains_any
                            - is_set
                            - is_not_set
                            - distinct_hosts
                            - distinct_property
                            type: string
                          value:
                            description: What to test it against.
                            maxLength: 1024
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .attribute
                          message: distinct_hosts takes no attribute, and every other operator needs one
                          rule: has(self.attribute) == (self.operator != 'distinct_hosts')
                        - fieldPath: .value
                          message: is_set, is_not_set and distinct_hosts take no value, and comparisons need one
                          rule: >-
                            self.operator == 'distinct_property' || has(self.value) != (self.operator in
                            ['is_set', 'is_not_set', 'distinct_hosts'])
                        - fieldPath: .value
                          message: >-
                            the value of distinct_property is the most instances for one value, from 1 to
                            9999
                          rule: >-
                            self.operator != 'distinct_property' || !has(self.value) ||
                            self.value.matches('^[1-9][0-9]{0,3}$')
                      maxItems: 32
                      type: array
                    count:
                      description: The number of instances. Defaults to the Job's `count`, or else 1.
                      format: uint16
                      maximum: 10000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    disconnect:
                      description: What happens to an instance whose node is Down.
                      properties:
                        lostAfter:
                          description: |-
                            Give up on the original once its node has been Down for this long, even if no replacement is
                            ready. By default it is kept until one is.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                        replace:
                          description: |-
                            `true`, the default, starts a replacement at once, so a node that is only cut off may run a copy
                            beside it. `false` means at most one: the instance waits until its pod is known to have stopped.
                          nullable: true
                          type: boolean
                        spares:
                          description: |-
                            Start a second copy, a spare, about a second after an instance's host stops answering. The default is `true`
                            for a Service group of two or more that names neither `NOMAD_ALLOC_INDEX` nor `NOMAD_ALLOC_NAME`. A group with a
                            single-writer volume or a writable host path never gets one.
                          nullable: true
                          type: boolean
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .lostAfter
                        message: "lostAfter cannot be combined with replace: false, since time does not prove that a pod has stopped"
                        rule: self.?replace.orValue(true) || !has(self.lostAfter)
                      - fieldPath: .spares
                        message: "spares cannot be combined with replace: false, since a spare is a second copy"
                        rule: self.?replace.orValue(true) || !self.?spares.orValue(false)
                    files:
                      description: Files that are rendered for each pod. Changing them replaces the pods.
                      items:
                        description: >-
                          A file that Drover renders for each pod, from the catalog and from labelled
                          Secrets and ConfigMaps.
                        properties:
                          consulLookups:
                            description: "Let `service` find a name as Consul does: in any case, and in another namespace if its own has no such service."
                            type: boolean
                          containers:
                            description: >-
                              The containers that get it; by default, all. The template's `env` function
                              reads the first one's variables.
                            items:
                              maxLength: 63
                              type: string
                            maxItems: 32
                            type: array
                          debounce:
                            description: |-
                              How long new content must stay the same before it takes effect; content that keeps changing takes
                              effect after four times as long. Defaults to 5s if it restarts something, to 250ms for any other writable file,
                              and otherwise to 1s.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                              rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          env:
                            description: >-
                              Read its `KEY=value` lines as environment variables. A container's own `env`
                              takes precedence.
                            type: boolean
                          errorOnMissingKey:
                            description: >-
                              With `false`, an item that a variable or a secret lacks prints as it does in
                              Nomad, and fails nothing.
                            nullable: true
                            type: boolean
                          gid:
                            description: The group that owns it. Defaults to that container's `runAsGroup`.
                            format: uint32
                            minimum: 0.0
                            nullable: true
                            type: integer
                          hosts:
                            description: Add its lines to the containers' `/etc/hosts`.
                            type: boolean
                          leftDelimiter:
                            description: What opens an action in the template. Defaults to `{{`.
                            maxLength: 32
                            minLength: 1
                            nullable: true
                            type: string
                          mode:
                            description: Its permission bits, as for a volume. Defaults to 0644.
                            format: uint16
                            maximum: 511.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          name:
                            description: The file's name, unique in the group.
                            maxLength: 40
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be lower-case letters, digits and -, and start and end with a letter or
                                digit
                              rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                          onChange:
                            description: |-
                              What follows when its content changes. `Restart`, the default: the pods are replaced, within the
                              group's update limits. `RestartTask`: within the same limits, its containers restart in their pods. `Update`:
                              the file changes in the running pod, and unless it is writable, its directory becomes a read-only volume of
                              rendered files. `Signal` and `Script`: it changes, and then the task is told. `Ignore`: a running container
                              keeps what it started with.
                            enum:
                            - Restart
                            - Update
                            - Ignore
                            - RestartTask
                            - Signal
                            - Script
                            type: string
                          path:
                            description: The absolute path at which containers find it.
                            maxLength: 512
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be the absolute path of a file, such as /etc/app/config
                              rule: self.matches(r'^(/[^/]+)+$')
                          rightDelimiter:
                            description: What closes an action in the template. Defaults to `}}`.
                            maxLength: 32
                            minLength: 1
                            nullable: true
                            type: string
                          script:
                            description: "The command for `onChange: Script`."
                            nullable: true
                            properties:
                              command:
                                description: >-
                                  The program and its arguments, which may name the container's variables as
                                  `$(NAME)`.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 64
                                minItems: 1
                                type: array
                              failOnError:
                                description: If it fails, stop the task, which counts as a crash.
                                type: boolean
                              timeout:
                                description: It is killed after this long. Defaults to 5s.
                                maxLength: 32
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                                  rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                            required:
                            - command
                            type: object
                          signal:
                            description: "The signal for `onChange: Signal`."
                            enum:
                            - SIGHUP
                            - SIGINT
                            - SIGQUIT
                            - SIGILL
                            - SIGTRAP
                            - SIGABRT
                            - SIGBUS
                            - SIGFPE
                            - SIGKILL
                            - SIGUSR1
                            - SIGSEGV
                            - SIGUSR2
                            - SIGPIPE
                            - SIGALRM
                            - SIGTERM
                            - SIGSTKFLT
                            - SIGCHLD
                            - SIGCONT
                            - SIGSTOP
                            - SIGTSTP
                            - SIGTTIN
                            - SIGTTOU
                            - SIGURG
                            - SIGXCPU
                            - SIGXFSZ
                            - SIGVTALRM
                            - SIGPROF
                            - SIGWINCH
                            - SIGIO
                            - SIGPWR
                            - SIGSYS
                            - null
                            nullable: true
                            type: string
                          template:
                            description: The content, in Nomad's template language.
                            maxLength: 262144
                            type: string
                          templatePath:
                            description: >-
                              Read the template from this file of the first container, which an artifact or
                              an init container has made.
                            maxLength: 512
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be the absolute path of a file, such as /etc/app/config
                              rule: self.matches(r'^(/[^/]+)+$')
                          uid:
                            description: The user that owns it. Defaults to the `runAsUser` of its first container.
                            format: uint32
                            minimum: 0.0
                            nullable: true
                            type: integer
                          writable:
                            description: |-
                              Make it an ordinary file, which `drover-task` writes and the task may change. If its path is in an `emptyDir`,
                              it is a file of that volume. By default it is a read-only mount.
                            type: boolean
                        required:
                        - name
                        - template
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .path
                          message: "a file needs a path, or env: true"
                          rule: has(self.path) || self.?env.orValue(false) || self.?hosts.orValue(false)
                        - fieldPath: .env
                          message: a file is mounted at a path or read as env, not both, and hosts takes neither
                          rule: "[has(self.path), self.?env.orValue(false), self.?hosts.orValue(false)].filter(x, x).size() <= 1"
                        - fieldPath: .env
                          message: variables have no mode, and cannot be updated in a running container
                          rule: "!self.?env.orValue(false) || (!has(self.mode) && self.?onChange.orValue('') != 'Update')"
                        - fieldPath: .writable
                          message: only a file with a path can be writable
                          rule: has(self.path) || !self.?writable.orValue(false)
                        - fieldPath: .writable
                          message: "an owner, a signal and a script need writable: true"
                          rule: >-
                            self.?writable.orValue(false) || !(has(self.uid) || has(self.gid) ||
                            self.?onChange.orValue('') in ['Signal', 'Script'])
                        - fieldPath: .onChange
                          message: "onChange: Signal goes with signal, and onChange: Script with script"
                          rule: >-
                            has(self.signal) == (self.?onChange.orValue('') == 'Signal') &&
                            has(self.script) == (self.?onChange.orValue('') == 'Script')
                        - fieldPath: .template
                          message: with a templatePath, template must be empty
                          rule: "!has(self.templatePath) || self.template == ''"
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    hostVolumes:
                      description: |-
                        Volumes that are directories of the node. Only Nodes that declare them fit, and an instance that writes to
                        one stays on its node. Changing them replaces the pods.
                      items:
                        description: A directory that Nodes declare, as a volume of the pod.
                        properties:
                          name:
                            description: The name that the containers' `volumeMounts` know it by.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be lower-case letters, digits and -, and start and end with a letter or
                                digit
                              rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                          shared:
                            description: >-
                              It holds the same data on every node that has it, so an instance that writes to
                              it may move.
                            type: boolean
                          source:
                            description: Its key in a Node's `hostVolumes`.
                            maxLength: 128
                            minLength: 1
                            type: string
                        required:
                        - name
                        - source
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    migrate:
                      description: >-
                        The pace at which instances leave nodes that are draining or no longer meet the
                        constraints.
                      properties:
                        healthyDeadline:
                          description: |-
                            An instance that is still not healthy after this long no longer holds up the others, unless
                            Drover took it down. Defaults to 5m.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                        maxParallel:
                          description: >-
                            How many of the group's instances may be moving or unhealthy at a time.
                            Defaults to 1.
                          format: uint16
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        minHealthyTime:
                          description: >-
                            How long a replacement must stay ready before its original stops. Defaults to
                            10s.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .healthyDeadline
                        message: >-
                          healthyDeadline (5m by default) must be longer than minHealthyTime (10s by
                          default)
                        rule: >-
                          duration(self.?minHealthyTime.orValue('10s')) <
                          duration(self.?healthyDeadline.orValue('5m'))
                    name:
                      description: The group's name, unique in the Job.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be lower-case letters, digits and -, and start and end with a letter or
                          digit
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    nodeHostname:
                      description: Give each pod its node's name, up to the first dot, as its host name.
                      type: boolean
                    ports:
                      description: The ports that instances listen on. Changing them replaces the pods.
                      items:
                        description: A named port of a group.
                        properties:
                          alsoUDP:
                            description: Publish a TCP port for UDP too, under the same numbers, as Nomad does.
                            type: boolean
                          dynamic:
                            description: Also publish the port on a free port of the node, which Drover picks.
                            type: boolean
                          hostNetwork:
                            description: |-
                              Publish the port only on the node's address in this network, `loopback`, or one of its Node's
                              `hostNetworks`. Only nodes that have the network fit. By default it is published on every address.
                            maxLength: 63
                            minLength: 1
                            nullable: true
                            type: string
                          name:
                            description: The name that services and `NOMAD_PORT_<name>` refer to.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: must be letters, digits, _ and -, and not start with -
                              rule: self.matches(r'^[A-Za-z0-9_][-A-Za-z0-9_]*$')
                          protocol:
                            default: TCP
                            description: TCP, UDP or SCTP.
                            enum:
                            - TCP
                            - UDP
                            - SCTP
                            type: string
                          static:
                            description: Also publish the port on this port of the node.
                            format: uint16
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          to:
                            description: The port that the pod listens on. Defaults to the host port.
                            format: uint16
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: "a port needs `to`, `static` or `dynamic: true`"
                          rule: has(self.to) || has(self.static) || self.?dynamic.orValue(false)
                        - fieldPath: .dynamic
                          message: a port cannot be both static and dynamic
                          rule: "!has(self.static) || !self.?dynamic.orValue(false)"
                        - fieldPath: .alsoUDP
                          message: "alsoUDP adds UDP to a TCP port: leave out `protocol`"
                          rule: "!self.?alsoUDP.orValue(false) || self.protocol == 'TCP'"
                        - fieldPath: .hostNetwork
                          message: "hostNetwork says where a host port is published, so it needs `static` or `dynamic: true`"
                          rule: "!has(self.hostNetwork) || has(self.static) || self.?dynamic.orValue(false)"
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                      x-kubernetes-validations:
                      - message: two ports have the same static number and protocol
                        rule: >-
                          self.all(a, !has(a.static) || self.exists_one(b, has(b.static) && b.static ==
                          a.static && (b.protocol == a.protocol || a.protocol == 'UDP' &&
                          b.?alsoUDP.orValue(false))))
                      - message: two ports have the same `to` number and protocol
                        rule: >-
                          self.all(a, !has(a.to) || self.exists_one(b, has(b.to) && b.to == a.to &&
                          (b.protocol == a.protocol || a.protocol == 'UDP' && b.?alsoUDP.orValue(false))))
                    reschedule:
                      description: When a failed pod is replaced by a new one, on another node if there is one.
                      properties:
                        attempts:
                          description: >-
                            Replacements allowed within `interval`. A Service has no limit by default; a
                            Batch Job has 1.
                          format: uint16
                          maximum: 65535.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        delay:
                          description: The wait before the first replacement. Defaults to 30s, or 5s for a Batch Job.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be at least 5s
                            rule: duration(self) >= duration('5s')
                        delayFunction:
                          description: |-
                            How the wait grows with each failure in a row. Defaults to `Exponential`, or `Constant` for a
                            Batch Job.
                          enum:
                          - Constant
                          - Exponential
                          - Fibonacci
                          - null
                          nullable: true
                          type: string
                        interval:
                          description: Defaults to 24h.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be at least 15s
                            rule: duration(self) >= duration('15s')
                        maxDelay:
                          description: The most that the wait grows to. Defaults to 1h.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                        unlimited:
                          description: Replace without limit.
                          nullable: true
                          type: boolean
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .unlimited
                        message: "unlimited: true takes no attempts or interval, and unlimited: false needs attempts"
                        rule: "!has(self.unlimited) || (self.unlimited ? !has(self.attempts) && !has(self.interval) : has(self.attempts))"
                      - fieldPath: .interval
                        message: an interval needs attempts
                        rule: "!has(self.interval) || has(self.attempts)"
                      - fieldPath: .maxDelay
                        message: maxDelay is shorter than delay
                        rule: "!has(self.maxDelay) || !has(self.delay) || duration(self.delay) <= duration(self.maxDelay)"
                    restart:
                      description: >-
                        How often the kubelet may restart a container in place before its pod counts as
                        failed.
                      properties:
                        attempts:
                          description: Restarts allowed within `interval`. Defaults to 2, or 3 for batch Jobs.
                          format: uint8
                          maximum: 16.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        interval:
                          description: Defaults to 30m, or 24h for batch Jobs.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          - message: must be at least 5s
                            rule: duration(self) >= duration('5s')
                      type: object
                    services:
                      description: |-
                        The services that each running instance is registered under. Only a change to their `checks`
                        replaces the pods.
                      items:
                        description: A service that a group's instances provide.
                        properties:
                          address:
                            description: |-
                              The address to register instead: a node's attribute such as `${meta.public_ip}`, or with `expose: None`,
                              an IP address.
                            maxLength: 256
                            minLength: 1
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be an IP address that other nodes can reach, or a node's attribute such as
                                ${meta.public_ip}
                              rule: "isIP(self) ? ip(self).isGlobalUnicast() : self.startsWith('${')"
                          canaryTags:
                            description: Tags to use instead while the instance is a canary.
                            items:
                              maxLength: 1024
                              type: string
                            maxItems: 64
                            type: array
                          checks:
                            description: >-
                              It passes only while these do, and the pod's own containers are ready. Other
                              services' checks do not count.
                            items:
                              description: A check that counts for one service of the pod, and not for the others.
                              properties:
                                body:
                                  description: The body of its request.
                                  maxLength: 16384
                                  nullable: true
                                  type: string
                                container:
                                  description: The container in which an `exec` probe runs.
                                  maxLength: 63
                                  nullable: true
                                  type: string
                                method:
                                  description: The method of an `httpGet` probe, in place of GET.
                                  maxLength: 32
                                  minLength: 1
                                  nullable: true
                                  type: string
                                probe:
                                  description: |-
                                    A readiness probe: see `kubectl explain pod.spec.containers.readinessProbe`. It may name any port of the group,
                                    and a `grpc` probe's port 0 stands for the service's.
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    failureThreshold:
                                      format: int32
                                      type: integer
                                    grpc:
                                      properties:
                                        port:
                                          format: int32
                                          type: integer
                                        service:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    initialDelaySeconds:
                                      format: int32
                                      type: integer
                                    periodSeconds:
                                      format: int32
                                      type: integer
                                    successThreshold:
                                      format: int32
                                      type: integer
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                    terminationGracePeriodSeconds:
                                      format: int64
                                      type: integer
                                    timeoutSeconds:
                                      format: int32
                                      type: integer
                                  type: object
                              required:
                              - probe
                              type: object
                              x-kubernetes-validations:
                              - fieldPath: .container
                                message: an exec probe, and no other, names the container that it runs in
                                rule: has(self.container) == has(self.probe.exec)
                              - fieldPath: .probe
                                message: a method and a body belong to an httpGet probe
                                rule: has(self.probe.httpGet) || !(has(self.method) || has(self.body))
                            maxItems: 8
                            type: array
                          container:
                            description: Register only while this container runs.
                            maxLength: 63
                            nullable: true
                            type: string
                          expose:
                            description: "The Kubernetes Service of this name: `ClusterIP`, the default, `Headless` or `None`."
                            enum:
                            - ClusterIP
                            - Headless
                            - None
                            type: string
                          interpolate:
                            description: |-
                              Replace `${NOMAD_ALLOC_INDEX}`, `${meta.rack}` and the like in tags and in the values of `meta`,
                              for each instance. A name that is neither one of Drover's variables nor an attribute stays as it is.
                            type: boolean
                          meta:
                            additionalProperties:
                              maxLength: 1024
                              type: string
                            description: Keys and values for consumers of the catalog.
                            maxProperties: 64
                            type: object
                          name:
                            description: The name in the catalog. Several groups and Jobs may share one.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be lower-case letters, digits and -, and start and end with a letter or
                                digit
                              rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                          port:
                            description: >-
                              The name of one of the group's ports. A host port registers the node's address;
                              any other, the pod's.
                            maxLength: 63
                            type: string
                          registerAs:
                            description: |-
                              Another name for the catalog, which other services of the group may have too. With `interpolate`, it may hold
                              an attribute of the node. It needs `expose: None`.
                            maxLength: 256
                            minLength: 1
                            nullable: true
                            type: string
                          servicePort:
                            description: >-
                              The port of that Service. Defaults to the port's `to`, then to its `static`,
                              then to 80.
                            format: uint16
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          tags:
                            description: Tags for consumers of the catalog.
                            items:
                              maxLength: 1024
                              type: string
                            maxItems: 64
                            type: array
                        required:
                        - name
                        - port
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .servicePort
                          message: "with expose: None there is no Service to have a port"
                          rule: "!has(self.servicePort) || self.?expose.orValue('') != 'None'"
                        - fieldPath: .expose
                          message: "a Job's Service leads only to its own pods, so a fixed address needs expose: None"
                          rule: "!has(self.address) || !isIP(self.address) || self.?expose.orValue('') == 'None'"
                        - fieldPath: .expose
                          message: "a Kubernetes Service has one name and one port, so registerAs needs expose: None"
                          rule: "!has(self.registerAs) || self.?expose.orValue('') == 'None'"
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    sharedPaths:
                      description: |-
                        Host paths that hold the same data on every node, such as an NFS mount. An instance that writes to any
                        other directory of its node stays on that node. A path covers all that is under it.
                      items:
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be an absolute path
                          rule: self.matches(r'^/')
                      maxItems: 32
                      type: array
                    shutdownDelay:
                      description: >-
                        When Drover stops an instance, how long its pod runs on after it has left the
                        catalog.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                        rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                    singleWriter:
                      description: |-
                        The group writes to a volume that allows one writer, whatever its claim's access mode says. It cannot be
                        scaled past one instance.
                      type: boolean
                    spreads:
                      description: Attributes to share the instances out over, besides the Job's.
                      items:
                        description: A wish to share instances out over the values of an attribute.
                        properties:
                          attribute:
                            description: What of the node to spread over, as in a constraint.
                            maxLength: 400
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be an attribute that starts with node., attr., meta. or label., such as
                                ${meta.rack}
                              rule: self.matches(r'^(\$\{)?(node|attr|meta|label)\.[^}]+\}?$')
                          targets:
                            description: >-
                              Shares for particular values; the others share the rest. Without targets the
                              spread is even.
                            items:
                              description: The share of instances wanted on nodes with one value.
                              properties:
                                percent:
                                  description: The percentage of the group's count.
                                  format: uint8
                                  maximum: 100.0
                                  minimum: 0.0
                                  type: integer
                                value:
                                  description: The attribute's value.
                                  maxLength: 253
                                  type: string
                              required:
                              - percent
                              - value
                              type: object
                            maxItems: 32
                            type: array
                            x-kubernetes-list-map-keys:
                            - value
                            x-kubernetes-list-type: map
                            x-kubernetes-validations:
                            - message: the percentages add up to more than 100
                              rule: self.map(t, t.percent).sum() <= 100
                          weight:
                            description: Its weight against the other spreads, from 1 to 100. Defaults to 50.
                            format: uint8
                            maximum: 100.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                        required:
                        - attribute
                        type: object
                      maxItems: 8
                      type: array
                    tasks:
                      description: >-
                        What Nomad would do for the template's containers besides running them.
                        Changing this replaces the pods.
                      items:
                        description: >-
                          More about one of the template's containers. The program `drover-task` carries
                          it out from inside the pod.
                        properties:
                          artifacts:
                            description: What to download before the pod's tasks start.
                            items:
                              description: >-
                                A download over HTTP or HTTPS. Its texts may name the container's variables and
                                its `credentials` as `$(NAME)`.
                              properties:
                                addMode:
                                  description: >-
                                    Permission bits that each of its files gets besides its own, such as 0555 for a
                                    program.
                                  format: uint16
                                  maximum: 511.0
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                archive:
                                  description: What kind of archive it is, under any compression.
                                  enum:
                                  - Tar
                                  - Zip
                                  - null
                                  nullable: true
                                  type: string
                                checksum:
                                  description: >-
                                    The download's digest, such as `sha256:` and 64 hexadecimal digits. `md5`,
                                    `sha1` and `sha512` work too.
                                  maxLength: 256
                                  nullable: true
                                  type: string
                                compression:
                                  description: How the download is compressed.
                                  enum:
                                  - Gzip
                                  - Bzip2
                                  - Xz
                                  - null
                                  nullable: true
                                  type: string
                                credentials:
                                  description: Variables that only the download gets, from Secrets.
                                  items:
                                    description: An item of a Secret, as a variable.
                                    properties:
                                      key:
                                        description: The item's key.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      secret:
                                        description: The Secret's name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      variable:
                                        description: The variable's name.
                                        maxLength: 128
                                        minLength: 1
                                        type: string
                                    required:
                                    - key
                                    - secret
                                    - variable
                                    type: object
                                  maxItems: 32
                                  type: array
                                git:
                                  description: >-
                                    The address is that of a Git repository. Take the files of this branch, tag or
                                    commit, or of `HEAD`.
                                  maxLength: 256
                                  minLength: 1
                                  nullable: true
                                  type: string
                                headers:
                                  additionalProperties:
                                    maxLength: 1024
                                    type: string
                                  description: Headers to send.
                                  maxProperties: 64
                                  type: object
                                insecure:
                                  description: Accept any certificate.
                                  type: boolean
                                path:
                                  description: >-
                                    The file that it becomes, or the directory that an archive is unpacked into. It
                                    must be in an `emptyDir`.
                                  maxLength: 512
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be an absolute path
                                    rule: self.matches(r'^/')
                                singleFile:
                                  description: The archive holds one file, which becomes `path` itself.
                                  type: boolean
                                subdirectory:
                                  description: Unpack only this directory of the archive. A `*` stands for any part of a name.
                                  maxLength: 1024
                                  nullable: true
                                  type: string
                                url:
                                  description: The address.
                                  maxLength: 4096
                                  minLength: 1
                                  type: string
                              required:
                              - path
                              - url
                              type: object
                              x-kubernetes-validations:
                              - fieldPath: .git
                                message: a Git repository has no checksum, and is no archive
                                rule: "!has(self.git) || !(has(self.checksum) || has(self.compression) || has(self.archive))"
                            maxItems: 32
                            type: array
                          driver:
                            description: |-
                              Run the container's `command` from the node, with no image. `Exec` sees the node's system directories,
                              read-only, and runs as nobody by default. `RawExec` is the node itself, runs as root by default, and needs a
                              Node with `rawExec: true`.
                            enum:
                            - Exec
                            - RawExec
                            - null
                            nullable: true
                            type: string
                          hook:
                            description: |-
                              `Poststart` runs once the main containers have started: a container once, and a sidecar from then on.
                              `Poststop` runs once they have ended, within the pod's grace period if the pod is being stopped.
                            enum:
                            - Poststart
                            - Poststop
                            - null
                            nullable: true
                            type: string
                          killSignal:
                            description: The signal that asks the task to stop. Defaults to the image's.
                            enum:
                            - SIGHUP
                            - SIGINT
                            - SIGQUIT
                            - SIGILL
                            - SIGTRAP
                            - SIGABRT
                            - SIGBUS
                            - SIGFPE
                            - SIGKILL
                            - SIGUSR1
                            - SIGSEGV
                            - SIGUSR2
                            - SIGPIPE
                            - SIGALRM
                            - SIGTERM
                            - SIGSTKFLT
                            - SIGCHLD
                            - SIGCONT
                            - SIGSTOP
                            - SIGTSTP
                            - SIGTTIN
                            - SIGTTOU
                            - SIGURG
                            - SIGXCPU
                            - SIGXFSZ
                            - SIGVTALRM
                            - SIGPROF
                            - SIGWINCH
                            - SIGIO
                            - SIGPWR
                            - SIGSYS
                            - null
                            nullable: true
                            type: string
                          killTimeout:
                            description: >-
                              Kill the task this long after that signal, if that is before the pod's grace
                              period ends.
                            maxLength: 32
                            nullable: true
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                              rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                          name:
                            description: The name of a container or an init container.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be lower-case letters, digits and -, and start and end with a letter or
                                digit
                              rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                          user:
                            description: |-
                              The user to run as, and after a colon the group, by their names in the image or on the node. The container
                              starts as root in order to become that user.
                            maxLength: 128
                            minLength: 1
                            nullable: true
                            type: string
                          vault:
                            description: >-
                              Log in to Vault as the Job's own service account. The `secret` function of the
                              task's files needs this.
                            nullable: true
                            properties:
                              allowTokenExpiration:
                                description: Let the token expire, for a task that needs Vault only to start.
                                type: boolean
                              env:
                                description: Give the task its token as `VAULT_TOKEN`.
                                type: boolean
                              namespace:
                                description: Vault's namespace.
                                maxLength: 256
                                minLength: 1
                                nullable: true
                                type: string
                              onChange:
                                description: |-
                                  What follows when the token cannot be renewed, and there is a new one: `RestartTask`, the default, `Signal`
                                  or `Update`.
                                enum:
                                - RestartTask
                                - Signal
                                - Update
                                type: string
                              role:
                                description: The role to log in with. Defaults to that of Vault's auth method.
                                maxLength: 256
                                minLength: 1
                                nullable: true
                                type: string
                              signal:
                                description: "The signal for `onChange: Signal`."
                                enum:
                                - SIGHUP
                                - SIGINT
                                - SIGQUIT
                                - SIGILL
                                - SIGTRAP
                                - SIGABRT
                                - SIGBUS
                                - SIGFPE
                                - SIGKILL
                                - SIGUSR1
                                - SIGSEGV
                                - SIGUSR2
                                - SIGPIPE
                                - SIGALRM
                                - SIGTERM
                                - SIGSTKFLT
                                - SIGCHLD
                                - SIGCONT
                                - SIGSTOP
                                - SIGTSTP
                                - SIGTTIN
                                - SIGTTOU
                                - SIGURG
                                - SIGXCPU
                                - SIGXFSZ
                                - SIGVTALRM
                                - SIGPROF
                                - SIGWINCH
                                - SIGIO
                                - SIGPWR
                                - SIGSYS
                                - null
                                nullable: true
                                type: string
                              tokenPath:
                                description: Write the token to this file, which must be in an `emptyDir`.
                                maxLength: 512
                                nullable: true
                                type: string
                                x-kubernetes-validations:
                                - message: must be the absolute path of a file, such as /etc/app/config
                                  rule: self.matches(r'^(/[^/]+)+$')
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .signal
                              message: "onChange: Signal and signal go together"
                              rule: has(self.signal) == (self.?onChange.orValue('') == 'Signal')
                        required:
                        - name
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    template:
                      description: The pod that each instance runs. Changing it replaces the pods.
                      properties:
                        metadata:
                          description: Labels and annotations for each pod.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Annotations for each pod.
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels for each pod. Drover's own `drover.dev/` labels take precedence.
                              type: object
                          type: object
                        spec:
                          description: "A standard pod spec: see `kubectl explain pod.spec`."
                          properties:
                            activeDeadlineSeconds:
                              format: int64
                              type: integer
                            affinity:
                              properties:
                                nodeAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          preference:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchFields:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - preference
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      properties:
                                        nodeSelectorTerms:
                                          items:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchFields:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                            type: object
                                          type: array
                                      required:
                                      - nodeSelectorTerms
                                      type: object
                                  type: object
                                podAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          podAffinityTerm:
                                            properties:
                                              labelSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              matchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              mismatchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              namespaceSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              namespaces:
                                                items:
                                                  type: string
                                                type: array
                                              topologyKey:
                                                type: string
                                            required:
                                            - topologyKey
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - podAffinityTerm
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      type: array
                                  type: object
                                podAntiAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          podAffinityTerm:
                                            properties:
                                              labelSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              matchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              mismatchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              namespaceSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              namespaces:
                                                items:
                                                  type: string
                                                type: array
                                              topologyKey:
                                                type: string
                                            required:
                                            - topologyKey
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - podAffinityTerm
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      type: array
                                  type: object
                              type: object
                            automountServiceAccountToken:
                              type: boolean
                            containers:
                              items:
                                properties:
                                  args:
                                    items:
                                      type: string
                                    type: array
                                  command:
                                    items:
                                      type: string
                                    type: array
                                  env:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                        valueFrom:
                                          properties:
                                            configMapKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              - name
                                              type: object
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  nullable: true
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                            secretKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              - name
                                              type: object
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    type: array
                                  envFrom:
                                    items:
                                      properties:
                                        configMapRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - name
                                          type: object
                                        prefix:
                                          type: string
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - name
                                          type: object
                                      type: object
                                    type: array
                                  image:
                                    type: string
                                  imagePullPolicy:
                                    type: string
                                  lifecycle:
                                    properties:
                                      postStart:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      preStop:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      stopSignal:
                                        type: string
                                    type: object
                                  livenessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  name:
                                    maxLength: 63
                                    type: string
                                  ports:
                                    items:
                                      properties:
                                        containerPort:
                                          format: int32
                                          type: integer
                                        hostIP:
                                          type: string
                                        hostPort:
                                          format: int32
                                          type: integer
                                        name:
                                          type: string
                                        protocol:
                                          type: string
                                      required:
                                      - containerPort
                                      type: object
                                    type: array
                                  readinessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  resizePolicy:
                                    items:
                                      properties:
                                        resourceName:
                                          type: string
                                        restartPolicy:
                                          type: string
                                      required:
                                      - resourceName
                                      - restartPolicy
                                      type: object
                                    type: array
                                  resources:
                                    properties:
                                      claims:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            request:
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        type: array
                                      limits:
                                        additionalProperties:
                                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                          x-kubernetes-int-or-string: true
                                        type: object
                                      requests:
                                        additionalProperties:
                                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                          x-kubernetes-int-or-string: true
                                        type: object
                                    type: object
                                  restartPolicy:
                                    type: string
                                  securityContext:
                                    properties:
                                      allowPrivilegeEscalation:
                                        type: boolean
                                      appArmorProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      capabilities:
                                        properties:
                                          add:
                                            items:
                                              type: string
                                            type: array
                                          drop:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      privileged:
                                        type: boolean
                                      procMount:
                                        type: string
                                      readOnlyRootFilesystem:
                                        type: boolean
                                      runAsGroup:
                                        format: int64
                                        type: integer
                                      runAsNonRoot:
                                        type: boolean
                                      runAsUser:
                                        format: int64
                                        type: integer
                                      seLinuxOptions:
                                        properties:
                                          level:
                                            type: string
                                          role:
                                            type: string
                                          type:
                                            type: string
                                          user:
                                            type: string
                                        type: object
                                      seccompProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      windowsOptions:
                                        properties:
                                          gmsaCredentialSpec:
                                            type: string
                                          gmsaCredentialSpecName:
                                            type: string
                                          hostProcess:
                                            type: boolean
                                          runAsUserName:
                                            type: string
                                        type: object
                                    type: object
                                  startupProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  stdin:
                                    type: boolean
                                  stdinOnce:
                                    type: boolean
                                  terminationMessagePath:
                                    type: string
                                  terminationMessagePolicy:
                                    type: string
                                  tty:
                                    type: boolean
                                  volumeDevices:
                                    items:
                                      properties:
                                        devicePath:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - devicePath
                                      - name
                                      type: object
                                    type: array
                                  volumeMounts:
                                    items:
                                      properties:
                                        mountPath:
                                          type: string
                                        mountPropagation:
                                          type: string
                                        name:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        recursiveReadOnly:
                                          type: string
                                        subPath:
                                          type: string
                                        subPathExpr:
                                          type: string
                                      required:
                                      - mountPath
                                      - name
                                      type: object
                                    type: array
                                  workingDir:
                                    type: string
                                required:
                                - name
                                type: object
                              maxItems: 32
                              minItems: 1
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            dnsConfig:
                              properties:
                                nameservers:
                                  items:
                                    type: string
                                  type: array
                                options:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    type: object
                                  type: array
                                searches:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            dnsPolicy:
                              type: string
                            enableServiceLinks:
                              type: boolean
                            ephemeralContainers:
                              items:
                                properties:
                                  args:
                                    items:
                                      type: string
                                    type: array
                                  command:
                                    items:
                                      type: string
                                    type: array
                                  env:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                        valueFrom:
                                          properties:
                                            configMapKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              - name
                                              type: object
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  nullable: true
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                            secretKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              - name
                                              type: object
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    type: array
                                  envFrom:
                                    items:
                                      properties:
                                        configMapRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - name
                                          type: object
                                        prefix:
                                          type: string
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - name
                                          type: object
                                      type: object
                                    type: array
                                  image:
                                    type: string
                                  imagePullPolicy:
                                    type: string
                                  lifecycle:
                                    properties:
                                      postStart:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      preStop:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      stopSignal:
                                        type: string
                                    type: object
                                  livenessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  name:
                                    type: string
                                  ports:
                                    items:
                                      properties:
                                        containerPort:
                                          format: int32
                                          type: integer
                                        hostIP:
                                          type: string
                                        hostPort:
                                          format: int32
                                          type: integer
                                        name:
                                          type: string
                                        protocol:
                                          type: string
                                      required:
                                      - containerPort
                                      type: object
                                    type: array
                                  readinessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  resizePolicy:
                                    items:
                                      properties:
                                        resourceName:
                                          type: string
                                        restartPolicy:
                                          type: string
                                      required:
                                      - resourceName
                                      - restartPolicy
                                      type: object
                                    type: array
                                  resources:
                                    properties:
                                      claims:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            request:
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        type: array
                                      limits:
                                        additionalProperties:
                                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                          x-kubernetes-int-or-string: true
                                        type: object
                                      requests:
                                        additionalProperties:
                                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                          x-kubernetes-int-or-string: true
                                        type: object
                                    type: object
                                  restartPolicy:
                                    type: string
                                  securityContext:
                                    properties:
                                      allowPrivilegeEscalation:
                                        type: boolean
                                      appArmorProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      capabilities:
                                        properties:
                                          add:
                                            items:
                                              type: string
                                            type: array
                                          drop:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      privileged:
                                        type: boolean
                                      procMount:
                                        type: string
                                      readOnlyRootFilesystem:
                                        type: boolean
                                      runAsGroup:
                                        format: int64
                                        type: integer
                                      runAsNonRoot:
                                        type: boolean
                                      runAsUser:
                                        format: int64
                                        type: integer
                                      seLinuxOptions:
                                        properties:
                                          level:
                                            type: string
                                          role:
                                            type: string
                                          type:
                                            type: string
                                          user:
                                            type: string
                                        type: object
                                      seccompProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      windowsOptions:
                                        properties:
                                          gmsaCredentialSpec:
                                            type: string
                                          gmsaCredentialSpecName:
                                            type: string
                                          hostProcess:
                                            type: boolean
                                          runAsUserName:
                                            type: string
                                        type: object
                                    type: object
                                  startupProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  stdin:
                                    type: boolean
                                  stdinOnce:
                                    type: boolean
                                  targetContainerName:
                                    type: string
                                  terminationMessagePath:
                                    type: string
                                  terminationMessagePolicy:
                                    type: string
                                  tty:
                                    type: boolean
                                  volumeDevices:
                                    items:
                                      properties:
                                        devicePath:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - devicePath
                                      - name
                                      type: object
                                    type: array
                                  volumeMounts:
                                    items:
                                      properties:
                                        mountPath:
                                          type: string
                                        mountPropagation:
                                          type: string
                                        name:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        recursiveReadOnly:
                                          type: string
                                        subPath:
                                          type: string
                                        subPathExpr:
                                          type: string
                                      required:
                                      - mountPath
                                      - name
                                      type: object
                                    type: array
                                  workingDir:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            hostAliases:
                              items:
                                properties:
                                  hostnames:
                                    items:
                                      type: string
                                    type: array
                                  ip:
                                    type: string
                                required:
                                - ip
                                type: object
                              type: array
                            hostIPC:
                              type: boolean
                            hostNetwork:
                              type: boolean
                            hostPID:
                              type: boolean
                            hostUsers:
                              type: boolean
                            hostname:
                              type: string
                            imagePullSecrets:
                              items:
                                properties:
                                  name:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            initContainers:
                              items:
                                properties:
                                  args:
                                    items:
                                      type: string
                                    type: array
                                  command:
                                    items:
                                      type: string
                                    type: array
                                  env:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                        valueFrom:
                                          properties:
                                            configMapKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              - name
                                              type: object
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  nullable: true
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                            secretKeyRef:
                                              properties:
                                                key:
                                                  type: string
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - key
                                              - name
                                              type: object
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    type: array
                                  envFrom:
                                    items:
                                      properties:
                                        configMapRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - name
                                          type: object
                                        prefix:
                                          type: string
                                        secretRef:
                                          properties:
                                            name:
                                              type: string
                                            optional:
                                              type: boolean
                                          required:
                                          - name
                                          type: object
                                      type: object
                                    type: array
                                  image:
                                    type: string
                                  imagePullPolicy:
                                    type: string
                                  lifecycle:
                                    properties:
                                      postStart:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      preStop:
                                        properties:
                                          exec:
                                            properties:
                                              command:
                                                items:
                                                  type: string
                                                type: array
                                            type: object
                                          httpGet:
                                            properties:
                                              host:
                                                type: string
                                              httpHeaders:
                                                items:
                                                  properties:
                                                    name:
                                                      type: string
                                                    value:
                                                      type: string
                                                  required:
                                                  - name
                                                  - value
                                                  type: object
                                                type: array
                                              path:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                              scheme:
                                                type: string
                                            required:
                                            - port
                                            type: object
                                          sleep:
                                            properties:
                                              seconds:
                                                format: int64
                                                type: integer
                                            required:
                                            - seconds
                                            type: object
                                          tcpSocket:
                                            properties:
                                              host:
                                                type: string
                                              port:
                                                x-kubernetes-int-or-string: true
                                            required:
                                            - port
                                            type: object
                                        type: object
                                      stopSignal:
                                        type: string
                                    type: object
                                  livenessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  name:
                                    maxLength: 63
                                    type: string
                                  ports:
                                    items:
                                      properties:
                                        containerPort:
                                          format: int32
                                          type: integer
                                        hostIP:
                                          type: string
                                        hostPort:
                                          format: int32
                                          type: integer
                                        name:
                                          type: string
                                        protocol:
                                          type: string
                                      required:
                                      - containerPort
                                      type: object
                                    type: array
                                  readinessProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  resizePolicy:
                                    items:
                                      properties:
                                        resourceName:
                                          type: string
                                        restartPolicy:
                                          type: string
                                      required:
                                      - resourceName
                                      - restartPolicy
                                      type: object
                                    type: array
                                  resources:
                                    properties:
                                      claims:
                                        items:
                                          properties:
                                            name:
                                              type: string
                                            request:
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        type: array
                                      limits:
                                        additionalProperties:
                                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                          x-kubernetes-int-or-string: true
                                        type: object
                                      requests:
                                        additionalProperties:
                                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                          x-kubernetes-int-or-string: true
                                        type: object
                                    type: object
                                  restartPolicy:
                                    type: string
                                  securityContext:
                                    properties:
                                      allowPrivilegeEscalation:
                                        type: boolean
                                      appArmorProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      capabilities:
                                        properties:
                                          add:
                                            items:
                                              type: string
                                            type: array
                                          drop:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      privileged:
                                        type: boolean
                                      procMount:
                                        type: string
                                      readOnlyRootFilesystem:
                                        type: boolean
                                      runAsGroup:
                                        format: int64
                                        type: integer
                                      runAsNonRoot:
                                        type: boolean
                                      runAsUser:
                                        format: int64
                                        type: integer
                                      seLinuxOptions:
                                        properties:
                                          level:
                                            type: string
                                          role:
                                            type: string
                                          type:
                                            type: string
                                          user:
                                            type: string
                                        type: object
                                      seccompProfile:
                                        properties:
                                          localhostProfile:
                                            type: string
                                          type:
                                            type: string
                                        required:
                                        - type
                                        type: object
                                      windowsOptions:
                                        properties:
                                          gmsaCredentialSpec:
                                            type: string
                                          gmsaCredentialSpecName:
                                            type: string
                                          hostProcess:
                                            type: boolean
                                          runAsUserName:
                                            type: string
                                        type: object
                                    type: object
                                  startupProbe:
                                    properties:
                                      exec:
                                        properties:
                                          command:
                                            items:
                                              type: string
                                            type: array
                                        type: object
                                      failureThreshold:
                                        format: int32
                                        type: integer
                                      grpc:
                                        properties:
                                          port:
                                            format: int32
                                            type: integer
                                          service:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      httpGet:
                                        properties:
                                          host:
                                            type: string
                                          httpHeaders:
                                            items:
                                              properties:
                                                name:
                                                  type: string
                                                value:
                                                  type: string
                                              required:
                                              - name
                                              - value
                                              type: object
                                            type: array
                                          path:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                          scheme:
                                            type: string
                                        required:
                                        - port
                                        type: object
                                      initialDelaySeconds:
                                        format: int32
                                        type: integer
                                      periodSeconds:
                                        format: int32
                                        type: integer
                                      successThreshold:
                                        format: int32
                                        type: integer
                                      tcpSocket:
                                        properties:
                                          host:
                                            type: string
                                          port:
                                            x-kubernetes-int-or-string: true
                                        required:
                                        - port
                                        type: object
                                      terminationGracePeriodSeconds:
                                        format: int64
                                        type: integer
                                      timeoutSeconds:
                                        format: int32
                                        type: integer
                                    type: object
                                  stdin:
                                    type: boolean
                                  stdinOnce:
                                    type: boolean
                                  terminationMessagePath:
                                    type: string
                                  terminationMessagePolicy:
                                    type: string
                                  tty:
                                    type: boolean
                                  volumeDevices:
                                    items:
                                      properties:
                                        devicePath:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - devicePath
                                      - name
                                      type: object
                                    type: array
                                  volumeMounts:
                                    items:
                                      properties:
                                        mountPath:
                                          type: string
                                        mountPropagation:
                                          type: string
                                        name:
                                          type: string
                                        readOnly:
                                          type: boolean
                                        recursiveReadOnly:
                                          type: string
                                        subPath:
                                          type: string
                                        subPathExpr:
                                          type: string
                                      required:
                                      - mountPath
                                      - name
                                      type: object
                                    type: array
                                  workingDir:
                                    type: string
                                required:
                                - name
                                type: object
                              maxItems: 32
                              minItems: 0
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                            nodeName:
                              type: string
                            nodeSelector:
                              additionalProperties:
                                type: string
                              type: object
                            os:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            overhead:
                              additionalProperties:
                                pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                              type: object
                            preemptionPolicy:
                              type: string
                            priority:
                              format: int32
                              type: integer
                            priorityClassName:
                              type: string
                            readinessGates:
                              items:
                                properties:
                                  conditionType:
                                    type: string
                                required:
                                - conditionType
                                type: object
                              type: array
                            resourceClaims:
                              items:
                                properties:
                                  name:
                                    type: string
                                  resourceClaimName:
                                    type: string
                                  resourceClaimTemplateName:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            runtimeClassName:
                              type: string
                            schedulerName:
                              type: string
                            schedulingGates:
                              items:
                                properties:
                                  name:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            securityContext:
                              properties:
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                fsGroup:
                                  format: int64
                                  type: integer
                                fsGroupChangePolicy:
                                  type: string
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxChangePolicy:
                                  type: string
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                supplementalGroups:
                                  items:
                                    format: int64
                                    type: integer
                                  type: array
                                supplementalGroupsPolicy:
                                  type: string
                                sysctls:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            serviceAccount:
                              type: string
                            serviceAccountName:
                              type: string
                            setHostnameAsFQDN:
                              type: boolean
                            shareProcessNamespace:
                              type: boolean
                            subdomain:
                              type: string
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            tolerations:
                              items:
                                properties:
                                  effect:
                                    type: string
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  tolerationSeconds:
                                    format: int64
                                    type: integer
                                  value:
                                    type: string
                                type: object
                              type: array
                            topologySpreadConstraints:
                              items:
                                properties:
                                  labelSelector:
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                  matchLabelKeys:
                                    items:
                                      type: string
                                    type: array
                                  maxSkew:
                                    format: int32
                                    type: integer
                                  minDomains:
                                    format: int32
                                    type: integer
                                  nodeAffinityPolicy:
                                    type: string
                                  nodeTaintsPolicy:
                                    type: string
                                  topologyKey:
                                    type: string
                                  whenUnsatisfiable:
                                    type: string
                                required:
                                - maxSkew
                                - topologyKey
                                - whenUnsatisfiable
                                type: object
                              type: array
                            volumes:
                              items:
                                properties:
                                  awsElasticBlockStore:
                                    properties:
                                      fsType:
                                        type: string
                                      partition:
                                        format: int32
                                        type: integer
                                      readOnly:
                                        type: boolean
                                      volumeID:
                                        type: string
                                    required:
                                    - volumeID
                                    type: object
                                  azureDisk:
                                    properties:
                                      cachingMode:
                                        type: string
                                      diskName:
                                        type: string
                                      diskURI:
                                        type: string
                                      fsType:
                                        type: string
                                      kind:
                                        type: string
                                      readOnly:
                                        type: boolean
                                    required:
                                    - diskName
                                    - diskURI
                                    type: object
                                  azureFile:
                                    properties:
                                      readOnly:
                                        type: boolean
                                      secretName:
                                        type: string
                                      shareName:
                                        type: string
                                    required:
                                    - secretName
                                    - shareName
                                    type: object
                                  cephfs:
                                    properties:
                                      monitors:
                                        items:
                                          type: string
                                        type: array
                                      path:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretFile:
                                        type: string
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      user:
                                        type: string
                                    required:
                                    - monitors
                                    type: object
                                  cinder:
                                    properties:
                                      fsType:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      volumeID:
                                        type: string
                                    required:
                                    - volumeID
                                    type: object
                                  configMap:
                                    properties:
                                      defaultMode:
                                        format: int32
                                        type: integer
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  csi:
                                    properties:
                                      driver:
                                        type: string
                                      fsType:
                                        type: string
                                      nodePublishSecretRef:
                                        properties:
                                          name:
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      readOnly:
                                        type: boolean
                                      volumeAttributes:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    required:
                                    - driver
                                    type: object
                                  downwardAPI:
                                    properties:
                                      defaultMode:
                                        format: int32
                                        type: integer
                                      items:
                                        items:
                                          properties:
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  nullable: true
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                          required:
                                          - path
                                          type: object
                                        type: array
                                    type: object
                                  emptyDir:
                                    properties:
                                      medium:
                                        type: string
                                      sizeLimit:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                    type: object
                                  ephemeral:
                                    properties:
                                      volumeClaimTemplate:
                                        properties:
                                          metadata:
                                            properties:
                                              annotations:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                              creationTimestamp:
                                                format: date-time
                                                type: string
                                              deletionGracePeriodSeconds:
                                                format: int64
                                                type: integer
                                              deletionTimestamp:
                                                format: date-time
                                                type: string
                                              finalizers:
                                                items:
                                                  type: string
                                                type: array
                                              generateName:
                                                type: string
                                              generation:
                                                format: int64
                                                type: integer
                                              labels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                              managedFields:
                                                items:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldsType:
                                                      type: string
                                                    fieldsV1:
                                                      type: object
                                                    manager:
                                                      type: string
                                                    operation:
                                                      type: string
                                                    subresource:
                                                      type: string
                                                    time:
                                                      format: date-time
                                                      type: string
                                                  type: object
                                                type: array
                                              name:
                                                type: string
                                              namespace:
                                                type: string
                                              ownerReferences:
                                                items:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    blockOwnerDeletion:
                                                      type: boolean
                                                    controller:
                                                      type: boolean
                                                    kind:
                                                      type: string
                                                    name:
                                                      type: string
                                                    uid:
                                                      type: string
                                                  required:
                                                  - apiVersion
                                                  - kind
                                                  - name
                                                  - uid
                                                  type: object
                                                type: array
                                              resourceVersion:
                                                type: string
                                              selfLink:
                                                type: string
                                              uid:
                                                type: string
                                            type: object
                                          spec:
                                            properties:
                                              accessModes:
                                                items:
                                                  type: string
                                                type: array
                                              dataSource:
                                                properties:
                                                  apiGroup:
                                                    type: string
                                                  kind:
                                                    type: string
                                                  name:
                                                    type: string
                                                required:
                                                - kind
                                                - name
                                                type: object
                                              dataSourceRef:
                                                properties:
                                                  apiGroup:
                                                    type: string
                                                  kind:
                                                    type: string
                                                  name:
                                                    type: string
                                                  namespace:
                                                    type: string
                                                required:
                                                - kind
                                                - name
                                                type: object
                                              resources:
                                                properties:
                                                  limits:
                                                    additionalProperties:
                                                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                                      x-kubernetes-int-or-string: true
                                                    type: object
                                                  requests:
                                                    additionalProperties:
                                                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                                      x-kubernetes-int-or-string: true
                                                    type: object
                                                type: object
                                              selector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              storageClassName:
                                                type: string
                                              volumeAttributesClassName:
                                                type: string
                                              volumeMode:
                                                type: string
                                              volumeName:
                                                type: string
                                            type: object
                                        required:
                                        - spec
                                        type: object
                                    type: object
                                  fc:
                                    properties:
                                      fsType:
                                        type: string
                                      lun:
                                        format: int32
                                        type: integer
                                      readOnly:
                                        type: boolean
                                      targetWWNs:
                                        items:
                                          type: string
                                        type: array
                                      wwids:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  flexVolume:
                                    properties:
                                      driver:
                                        type: string
                                      fsType:
                                        type: string
                                      options:
                                        additionalProperties:
                                          type: string
                                        type: object
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        required:
                                        - name
                                        type: object
                                    required:
                                    - driver
                                    type: object
                                  flocker:
                                    properties:
                                      datasetName:
                                        type: string
                                      datasetUUID:
                                        type: string
                                    type: object
                                  gcePersistentDisk:
                                    properties:
                                      fsType:
                                        type: string
                                      partition:
                                        format: int32
                                        type: integer
                                      pdName:
                                        type: string
                                      readOnly:
                                        type: boolean
                                    required:
                                    - pdName
                                    type: object
                                  gitRepo:
                                    properties:
                                      directory:
                                        type: string
                                      repository:
                                        type: string
                                      revision:
                                        type: string
                                    required:
                                    - repository
                                    type: object
                                  glusterfs:
                                    properties:
                                      endpoints:
                                        type: string
                                      path:
                                        type: string
                                      readOnly:
                                        type: boolean
                                    required:
                                    - endpoints
                                    - path
                                    type: object
                                  hostPath:
                                    properties:
                                      path:
                                        type: string
                                      type:
                                        type: string
                                    required:
                                    - path
                                    type: object
                                  image:
                                    properties:
                                      pullPolicy:
                                        type: string
                                      reference:
                                        type: string
                                    type: object
                                  iscsi:
                                    properties:
                                      chapAuthDiscovery:
                                        type: boolean
                                      chapAuthSession:
                                        type: boolean
                                      fsType:
                                        type: string
                                      initiatorName:
                                        type: string
                                      iqn:
                                        type: string
                                      iscsiInterface:
                                        type: string
                                      lun:
                                        format: int32
                                        type: integer
                                      portals:
                                        items:
                                          type: string
                                        type: array
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      targetPortal:
                                        type: string
                                    required:
                                    - iqn
                                    - lun
                                    - targetPortal
                                    type: object
                                  name:
                                    type: string
                                  nfs:
                                    properties:
                                      path:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      server:
                                        type: string
                                    required:
                                    - path
                                    - server
                                    type: object
                                  persistentVolumeClaim:
                                    properties:
                                      claimName:
                                        type: string
                                      readOnly:
                                        type: boolean
                                    required:
                                    - claimName
                                    type: object
                                  photonPersistentDisk:
                                    properties:
                                      fsType:
                                        type: string
                                      pdID:
                                        type: string
                                    required:
                                    - pdID
                                    type: object
                                  portworxVolume:
                                    properties:
                                      fsType:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      volumeID:
                                        type: string
                                    required:
                                    - volumeID
                                    type: object
                                  projected:
                                    properties:
                                      defaultMode:
                                        format: int32
                                        type: integer
                                      sources:
                                        items:
                                          properties:
                                            clusterTrustBundle:
                                              properties:
                                                labelSelector:
                                                  properties:
                                                    matchExpressions:
                                                      items:
                                                        properties:
                                                          key:
                                                            type: string
                                                          operator:
                                                            type: string
                                                          values:
                                                            items:
                                                              type: string
                                                            type: array
                                                        required:
                                                        - key
                                                        - operator
                                                        type: object
                                                      type: array
                                                    matchLabels:
                                                      additionalProperties:
                                                        type: string
                                                      type: object
                                                  type: object
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                                path:
                                                  type: string
                                                signerName:
                                                  type: string
                                              required:
                                              - path
                                              type: object
                                            configMap:
                                              properties:
                                                items:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      mode:
                                                        format: int32
                                                        type: integer
                                                      path:
                                                        type: string
                                                    required:
                                                    - key
                                                    - path
                                                    type: object
                                                  type: array
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - name
                                              type: object
                                            downwardAPI:
                                              properties:
                                                items:
                                                  items:
                                                    properties:
                                                      fieldRef:
                                                        properties:
                                                          apiVersion:
                                                            type: string
                                                          fieldPath:
                                                            type: string
                                                        required:
                                                        - fieldPath
                                                        type: object
                                                      mode:
                                                        format: int32
                                                        type: integer
                                                      path:
                                                        type: string
                                                      resourceFieldRef:
                                                        properties:
                                                          containerName:
                                                            type: string
                                                          divisor:
                                                            nullable: true
                                                            x-kubernetes-int-or-string: true
                                                          resource:
                                                            type: string
                                                        required:
                                                        - resource
                                                        type: object
                                                    required:
                                                    - path
                                                    type: object
                                                  type: array
                                              type: object
                                            secret:
                                              properties:
                                                items:
                                                  items:
                                                    properties:
                                                      key:
                                                        type: string
                                                      mode:
                                                        format: int32
                                                        type: integer
                                                      path:
                                                        type: string
                                                    required:
                                                    - key
                                                    - path
                                                    type: object
                                                  type: array
                                                name:
                                                  type: string
                                                optional:
                                                  type: boolean
                                              required:
                                              - name
                                              type: object
                                            serviceAccountToken:
                                              properties:
                                                audience:
                                                  type: string
                                                expirationSeconds:
                                                  format: int64
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - path
                                              type: object
                                          type: object
                                        type: array
                                    type: object
                                  quobyte:
                                    properties:
                                      group:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      registry:
                                        type: string
                                      tenant:
                                        type: string
                                      user:
                                        type: string
                                      volume:
                                        type: string
                                    required:
                                    - registry
                                    - volume
                                    type: object
                                  rbd:
                                    properties:
                                      fsType:
                                        type: string
                                      image:
                                        type: string
                                      keyring:
                                        type: string
                                      monitors:
                                        items:
                                          type: string
                                        type: array
                                      pool:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      user:
                                        type: string
                                    required:
                                    - image
                                    - monitors
                                    type: object
                                  scaleIO:
                                    properties:
                                      fsType:
                                        type: string
                                      gateway:
                                        type: string
                                      protectionDomain:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      sslEnabled:
                                        type: boolean
                                      storageMode:
                                        type: string
                                      storagePool:
                                        type: string
                                      system:
                                        type: string
                                      volumeName:
                                        type: string
                                    required:
                                    - gateway
                                    - secretRef
                                    - system
                                    type: object
                                  secret:
                                    properties:
                                      defaultMode:
                                        format: int32
                                        type: integer
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      optional:
                                        type: boolean
                                      secretName:
                                        type: string
                                    type: object
                                  storageos:
                                    properties:
                                      fsType:
                                        type: string
                                      readOnly:
                                        type: boolean
                                      secretRef:
                                        properties:
                                          name:
                                            type: string
                                        required:
                                        - name
                                        type: object
                                      volumeName:
                                        type: string
                                      volumeNamespace:
                                        type: string
                                    type: object
                                  vsphereVolume:
                                    properties:
                                      fsType:
                                        type: string
                                      storagePolicyID:
                                        type: string
                                      storagePolicyName:
                                        type: string
                                      volumePath:
                                        type: string
                                    required:
                                    - volumePath
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                          required:
                          - containers
                          type: object
                      required:
                      - spec
                      type: object
                    update:
                      description: >-
                        How instances are replaced when the template, the ports, the files or
                        `spec.meta` change.
                      properties:
                        autoPromote:
                          description: |-
                            Promote as soon as the canaries are healthy. Otherwise, annotate the Job with
                            `drover.dev/promote=<version>`.
                          type: boolean
                        autoRevert:
                          description: >-
                            If the deployment fails, run the last stable version again. The spec is not
                            changed.
                          type: boolean
                        canary:
                          description: >-
                            How many new pods run beside the old ones, with nothing replaced, until the
                            version is promoted.
                          format: uint16
                          maximum: 65535.0
                          minimum: 0.0
                          type: integer
                        healthyDeadline:
                          description: >-
                            The deployment fails if a new pod is not healthy after this long. Defaults to
                            5m.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                        maxParallel:
                          description: How many instances are replaced at a time; 0 means all at once. Defaults to 1.
                          format: uint16
                          maximum: 65535.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        minHealthyTime:
                          description: How long a new pod must stay ready to count as healthy. Defaults to 10s.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                        order:
                          description: |-
                            Which comes first when a running pod is replaced by an update, a restart or a migration. `StartFirst`,
                            the default, starts the new pod beside the old one where that is safe. `StopFirst` waits for the old
                            one to stop, as Nomad does. Canaries run beside the old pods either way.
                          enum:
                          - StartFirst
                          - StopFirst
                          type: string
                        progressDeadline:
                          description: |-
                            The deployment fails if no pod becomes healthy for this long; with 0, when a new pod first fails.
                            Defaults to 10m.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                            rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .healthyDeadline
                        message: >-
                          healthyDeadline (5m by default) must be longer than minHealthyTime (10s by
                          default)
                        rule: >-
                          duration(self.?minHealthyTime.orValue('10s')) <
                          duration(self.?healthyDeadline.orValue('5m'))
                      - fieldPath: .progressDeadline
                        message: >-
                          progressDeadline (10m by default) must be 0, or longer than healthyDeadline (5m
                          by default)
                        rule: >-
                          duration(self.?progressDeadline.orValue('10m')) == duration('0s') ||
                          duration(self.?healthyDeadline.orValue('5m')) <
                          duration(self.?progressDeadline.orValue('10m'))
                      - fieldPath: .autoPromote
                        message: autoPromote needs canaries
                        rule: "!self.?autoPromote.orValue(false) || self.?canary.orValue(0) > 0"
                  required:
                  - name
                  - template
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .services
                    message: a service's port must be the name of one of the group's ports
                    rule: "!has(self.services) || self.services.all(s, has(self.ports) && self.ports.exists(p, p.name == s.port))"
                  - fieldPath: .services
                    message: a service's container must be the name of one of the template's containers
                    rule: "!has(self.services) || self.services.all(s, !has(s.container) || self.template.spec.containers.exists(c, c.name == s.container) || (has(self.template.spec.initContainers) && self.template.spec.initContainers.exists(c, c.name == s.container)))"
                  - fieldPath: .ports
                    message: "with hostNetwork a port cannot be mapped: leave out `to`"
                    rule: "!has(self.ports) || !self.template.spec.?hostNetwork.orValue(false) || self.ports.all(p, !has(p.to) || (has(p.static) ? p.static == p.to : !p.?dynamic.orValue(false)))"
                  - fieldPath: .services
                    message: "a loopback address cannot be registered: remove the service, give it an address, or publish its port on another network"
                    rule: "!has(self.services) || !has(self.ports) || self.ports.all(p, p.?hostNetwork.orValue('') != 'loopback' || self.services.all(s, s.port != p.name || has(s.address)))"
                  - fieldPath: .count
                    message: "a group with disconnect.replace: false can have at most 256 instances"
                    rule: "!has(self.count) || self.count <= 256 || self.?disconnect.?replace.orValue(true)"
                  - fieldPath: .count
                    message: >-
                      a singleWriter group can have only one instance, since its volume allows one
                      writer
                    rule: "!self.?singleWriter.orValue(false) || self.?count.orValue(1) <= 1"
                  - fieldPath: .singleWriter
                    message: "a replacement on a guess could be a second writer: set disconnect.replace: false"
                    rule: "!self.?singleWriter.orValue(false) || !self.?disconnect.?replace.orValue(true)"
                  - fieldPath: .shutdownDelay
                    message: shutdownDelay is the time after deregistration, so it needs services
                    rule: "!has(self.shutdownDelay) || has(self.services)"
                  - fieldPath: .update.canary
                    message: "a canary runs beside the old pod, which disconnect.replace: false forbids"
                    rule: self.?update.?canary.orValue(0) == 0 || self.?disconnect.?replace.orValue(true)
                  - fieldPath: .services
                    message: canaryTags needs update.canary
                    rule: >-
                      self.?update.?canary.orValue(0) > 0 || !has(self.services) ||
                      self.services.all(s, !has(s.canaryTags))
                  - fieldPath: .restart
                    message: "with restartPolicy: Never, nothing is restarted in place"
                    rule: "!has(self.restart) || self.template.spec.?restartPolicy.orValue('') != 'Never'"
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              meta:
                additionalProperties:
                  maxLength: 1024
                  type: string
                description: >-
                  Keys and values that pods read as `NOMAD_META_<key>`. Changing them replaces
                  the pods.
                maxProperties: 64
                type: object
              moves:
                additionalProperties:
                  type: string
                description: |-
                  By the name of a pod, the node that its instance is to move to. Instances move at the pace of `migrate`, with
                  no new version. `drover job rebalance` sets it.
                maxProperties: 1000
                type: object
              nomadName:
                description: |-
                  The ID of the Nomad job that this Job was imported from, which commands find it by. Once set, it
                  cannot be changed, so two jobs whose IDs make the same Kubernetes name never overwrite each other.
                maxLength: 512
                minLength: 1
                nullable: true
                type: string
              parameterized:
                description: Run this Job only when it is dispatched.
                nullable: true
                properties:
                  maxRunning:
                    description: >-
                      How many dispatches may run at once. The others wait, and start in the order in
                      which they were created.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  metaOptional:
                    description: Meta keys that a dispatch may set. `spec.meta` gives their defaults.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, _, - and ., and not start with - or .
                        rule: self.matches(r'^[A-Za-z0-9_][-.A-Za-z0-9_]*$')
                    maxItems: 64
                    type: array
                  metaRequired:
                    description: Meta keys that a dispatch must set.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, _, - and ., and not start with - or .
                        rule: self.matches(r'^[A-Za-z0-9_][-.A-Za-z0-9_]*$')
                    maxItems: 64
                    type: array
                  payload:
                    description: Whether a dispatch carries a payload. Defaults to `Optional`.
                    enum:
                    - Optional
                    - Required
                    - Forbidden
                    type: string
                  payloadPath:
                    description: The file in each container that holds the payload. Defaults to `/local/payload`.
                    maxLength: 1024
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be the absolute path of a file, such as /local/payload, with no colon
                      rule: self.matches(r'^(/[^/:]+)+$')
                type: object
                x-kubernetes-validations:
                - fieldPath: .metaOptional
                  message: a key cannot be both required and optional
                  rule: "!has(self.metaRequired) || !has(self.metaOptional) || !sets.intersects(self.metaRequired, self.metaOptional)"
                - fieldPath: .payloadPath
                  message: a forbidden payload has no path
                  rule: "!has(self.payloadPath) || self.?payload.orValue('') != 'Forbidden'"
              periodic:
                description: Run a copy of this Job on a schedule, instead of running it.
                nullable: true
                properties:
                  completedHistory:
                    description: How many completed runs are kept. Defaults to 3.
                    format: uint8
                    maximum: 255.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  crons:
                    description: |-
                      Cron lines; the earliest next time wins. Five fields are minute to weekday, a sixth is the year,
                      and seven start with the second. `@hourly`, `@daily` and the like work too.
                    items:
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a cron line of five to seven fields, such as "30 4 * * *", or a name
                          such as @daily
                        rule: self.matches(r'^\s*(@[a-z]+|\S+(\s+\S+){4,6})\s*$')
                    maxItems: 16
                    minItems: 1
                    type: array
                  failedHistory:
                    description: How many failed runs are kept. Defaults to 1.
                    format: uint8
                    maximum: 255.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  prohibitOverlap:
                    description: Skip a run while an earlier one has not finished.
                    type: boolean
                  timeZone:
                    description: >-
                      An IANA time zone, such as `Europe/Oslo`. Defaults to UTC, which is also what
                      `Local` means.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - crons
                type: object
              restartRequests:
                additionalProperties:
                  format: uint64
                  minimum: 0.0
                  type: integer
                description: |-
                  By group, a number that only goes up, such as the Unix time. Pods that were created under a lower
                  one are replaced at the pace of `update`, with no new version. `drover job restart` sets it.
                maxProperties: 32
                type: object
              retention:
                description: How long a finished batch Job and its pods are kept.
                properties:
                  job:
                    description: |-
                      The Job is deleted this long after it finishes. By default it is kept, so that applying it again runs
                      nothing. The runs of a periodic Job are kept by its history limits, and a dispatch with a generated
                      name for 4h, or 24h if it has failed.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                      rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                  pods:
                    description: |-
                      A finished instance's pod, and with it its log, is deleted after this long. Defaults to 4h; by
                      default the last three failed pods of each group are kept for a week.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h
                      rule: self.matches(r'^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$')
                type: object
              spreads:
                description: Attributes to share the instances out over, for every group.
                items:
                  description: A wish to share instances out over the values of an attribute.
                  properties:
                    attribute:
                      description: What of the node to spread over, as in a constraint.
                      maxLength: 400
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be an attribute that starts with node., attr., meta. or label., such as
                          ${meta.rack}
                        rule: self.matches(r'^(\$\{)?(node|attr|meta|label)\.[^}]+\}?$')
                    targets:
                      description: >-
                        Shares for particular values; the others share the rest. Without targets the
                        spread is even.
                      items:
                        description: The share of instances wanted on nodes with one value.
                        properties:
                          percent:
                            description: The percentage of the group's count.
                            format: uint8
                            maximum: 100.0
                            minimum: 0.0
                            type: integer
                          value:
                            description: The attribute's value.
                            maxLength: 253
                            type: string
                        required:
                        - percent
                        - value
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-map-keys:
                      - value
                      x-kubernetes-list-type: map
                      x-kubernetes-validations:
                      - message: the percentages add up to more than 100
                        rule: self.map(t, t.percent).sum() <= 100
                    weight:
                      description: Its weight against the other spreads, from 1 to 100. Defaults to 50.
                      format: uint8
                      maximum: 100.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                  required:
                  - attribute
                  type: object
                maxItems: 8
                type: array
              suspend:
                description: >-
                  Stop all instances and start no runs, but keep the Job and its record of
                  finished work.
                type: boolean
              type:
                default: Service
                description: |-
                  How the instances are run. `Service` keeps `count` of them running, and `Batch` runs each to its
                  end once. `System` and `SysBatch` do the same with one instance on every eligible node.
                enum:
                - Service
                - System
                - Batch
                - SysBatch
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .count
              message: >-
                spec.count, which `kubectl scale` sets, needs a single group that has no count
                of its own
              rule: "!has(self.count) || (has(self.groups) && size(self.groups) == 1 && !has(self.groups[0].count))"
            - fieldPath: .count
              message: "a group with disconnect.replace: false can have at most 256 instances"
              rule: "!has(self.count) || self.count <= 256 || !has(self.groups) || self.groups[0].?disconnect.?replace.orValue(true)"
            - fieldPath: .count
              message: >-
                a singleWriter group can have only one instance, since its volume allows one
                writer
              rule: >-
                self.?count.orValue(1) <= 1 || !has(self.groups) ||
                !self.groups[0].?singleWriter.orValue(false)
            - fieldPath: .type
              message: a Job's type cannot be changed
              rule: self.type == oldSelf.type
            - fieldPath: .groups
              message: a Job needs groups, unless it is a dispatch, which has none
              rule: has(self.groups) != has(self.dispatch)
            - fieldPath: .type
              message: periodic, parameterized and dispatch cannot be added to a Job or removed from it
              rule: >-
                has(self.dispatch) == has(oldSelf.dispatch) && has(self.periodic) ==
                has(oldSelf.periodic) && has(self.parameterized) == has(oldSelf.parameterized)
            - fieldPath: .periodic
              message: only one of periodic, parameterized and dispatch can be set
              rule: "[has(self.periodic), has(self.parameterized), has(self.dispatch)].filter(x, x).size() <= 1"
            - fieldPath: .type
              message: periodic, parameterized, dispatch and retention need type Batch or SysBatch
              rule: >-
                self.type in ['Batch', 'SysBatch'] || !(has(self.periodic) ||
                has(self.parameterized) || has(self.dispatch) || has(self.retention))
            - fieldPath: .dispatch
              message: a dispatch takes all but suspend from the Job that it names
              rule: "!has(self.dispatch) || !(has(self.constraints) || has(self.affinities) || has(self.spreads) || has(self.algorithm) || has(self.meta) || has(self.retention) || has(self.deadline))"
            - fieldPath: .type
              message: >-
                System and SysBatch Jobs run on every node, so they take no count, affinities,
                spreads or algorithm
              rule: "!(self.type in ['System', 'SysBatch']) || !(has(self.count) || has(self.affinities) || has(self.spreads) || has(self.algorithm))"
            - fieldPath: .groups
              message: >-
                the groups of System and SysBatch Jobs stay on their nodes, so they take no
                count, affinities, spreads, reschedule, migrate, disconnect or update.canary; a
                System group, no restart
              rule: "!(self.type in ['System', 'SysBatch']) || !has(self.groups) || self.groups.all(g, !(has(g.count) || has(g.affinities) || has(g.spreads) || has(g.reschedule) || has(g.migrate) || has(g.disconnect) || g.?update.?canary.orValue(0) > 0 || (self.type == 'System' && has(g.restart))))"
            - fieldPath: .groups
              message: "the groups of Batch and SysBatch Jobs run to their end, so they take no update, migrate or restartPolicy: Always"
              rule: "!(self.type in ['Batch', 'SysBatch']) || !has(self.groups) || self.groups.all(g, !has(g.update) && !has(g.migrate) && g.template.spec.?restartPolicy.orValue('') != 'Always')"
            - fieldPath: .retention.pods
              message: pods go with their Job, so they cannot be kept for longer than it is
              rule: "!self.?retention.?pods.hasValue() || !has(self.retention.job) || duration(self.retention.pods) <= duration(self.retention.job)"
            - fieldPath: .deadline
              message: a deadline needs type Batch, and is at least 1s
              rule: "!has(self.deadline) || (self.type == 'Batch' && duration(self.deadline) >= duration('1s'))"
            - fieldPath: .moves
              message: only the instances of a Service Job can be moved
              rule: "!has(self.moves) || self.type == 'Service'"
          status:
            default:
              observedGeneration: -1
            description: What Drover last observed of a Job.
            nullable: true
            properties:
              completed:
                description: Batch instances that have succeeded.
                format: uint32
                minimum: 0.0
                type: integer
              conditions:
                description: |-
                  `Ready`: all that is wanted runs and is registered. `Reconciling`: Drover is working towards that.
                  `Stalled`: it cannot get there until someone changes the Job or the cluster's policy.
                  Batch Jobs also have `Complete` and `Failed`. `Exposed`: its services have their Kubernetes Services.
                  `Rendered`: its pods' files are rendered from what is true now.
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
              confined:
                description: "For a periodic or parameterized Job: its runs may read only its own variables under `nomad/jobs/`."
                type: boolean
              deployment:
                description: How the rollout of `version` stands.
                nullable: true
                properties:
                  failure:
                    description: Why it failed.
                    nullable: true
                    type: string
                  paused:
                    description: >-
                      It replaces no more instances, and has no deadline, until the annotation
                      `drover.dev/pause` is removed.
                    type: boolean
                  promoted:
                    description: Its canaries have been promoted.
                    type: boolean
                  revision:
                    description: The name of the version's ControllerRevision.
                    type: string
                  state:
                    description: "`Running`, `AwaitingPromotion`, `Successful`, `Failed` or `Reverted`."
                    enum:
                    - Running
                    - AwaitingPromotion
                    - Successful
                    - Failed
                    - Reverted
                    type: string
                required:
                - revision
                - state
                type: object
              desired:
                default: 0
                description: Instances wanted, over all groups.
                format: uint32
                minimum: 0.0
                type: integer
              failed:
                description: Batch instances that have failed for good.
                format: uint32
                minimum: 0.0
                type: integer
              groups:
                description: The state of each group.
                items:
                  description: What Drover last observed of one group.
                  properties:
                    attempts:
                      description: The next attempt of each instance, so that no pod name is used twice.
                      items:
                        description: Instances that have made the same number of attempts.
                        properties:
                          instances:
                            description: Their indexes, as ranges.
                            pattern: ^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$
                            type: string
                          next:
                            description: The number of their next attempt.
                            format: uint32
                            minimum: 0.0
                            type: integer
                        required:
                        - instances
                        - next
                        type: object
                      type: array
                    claims:
                      description: "With `disconnect.replace: false`, the one node on which each instance may be running."
                      items:
                        description: An at-most-one instance's hold on a node.
                        properties:
                          attempt:
                            description: The attempt that may be running there.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          instance:
                            description: The instance's index.
                            format: uint16
                            maximum: 65535.0
                            minimum: 0.0
                            type: integer
                          node:
                            description: The node on which it may be running.
                            type: string
                        required:
                        - attempt
                        - instance
                        - node
                        type: object
                      type: array
                    completed:
                      description: Batch instances that have succeeded.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    desired:
                      description: Instances wanted.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    failed:
                      description: Batch instances that have failed for good.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    failedOn:
                      description: >-
                        The instances whose new pods made the deployment fail. It goes on if they all
                        become healthy.
                      properties:
                        indexes:
                          description: Their indexes, as ranges.
                          pattern: ^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$
                          type: string
                        nodes:
                          description: For a System Job, their nodes.
                          items:
                            type: string
                          type: array
                      type: object
                    homes:
                      description: >-
                        For instances that write to their node's disk, the node that holds their data.
                        They run nowhere else.
                      items:
                        description: The instances whose data is on one node.
                        properties:
                          instances:
                            description: Their indexes, as ranges.
                            pattern: ^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$
                            type: string
                          node:
                            description: The node's name.
                            type: string
                        required:
                        - instances
                        - node
                        type: object
                      type: array
                    name:
                      description: The group's name.
                      type: string
                    outcomes:
                      description: >-
                        Which batch instances have finished, so that none runs again once its pod is
                        gone.
                      nullable: true
                      properties:
                        completed:
                          description: The indexes that succeeded, as ranges.
                          pattern: ^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$
                          type: string
                        completedOn:
                          description: For a SysBatch Job, the nodes on which it succeeded.
                          items:
                            type: string
                          type: array
                        failed:
                          description: The indexes that failed for good.
                          pattern: ^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$
                          type: string
                        failedOn:
                          description: For a SysBatch Job, the nodes on which it failed.
                          items:
                            type: string
                          type: array
                        lastFailure:
                          description: Why the last of the failed instances failed.
                          nullable: true
                          type: string
                        template:
                          description: >-
                            The hash of the template that they ran. A new template is new work, and runs
                            again.
                          type: string
                      required:
                      - template
                      type: object
                    preemptions:
                      description: The room that is being made for instances that fit nowhere.
                      items:
                        description: >-
                          Room on one node that is held for an instance, while pods of lower priority
                          leave it.
                        properties:
                          attempt:
                            description: The attempt that the room is for.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          instance:
                            description: The instance's index.
                            format: uint16
                            maximum: 65535.0
                            minimum: 0.0
                            type: integer
                          node:
                            description: The node.
                            type: string
                          template:
                            description: The hash of the template that it will run.
                            type: string
                          victims:
                            description: The pods that are stopped for it, each as `NAMESPACE/NAME`.
                            items:
                              type: string
                            type: array
                        required:
                        - attempt
                        - instance
                        - node
                        - template
                        type: object
                      type: array
                    ready:
                      description: Instances that have a ready pod on a node that is not Down.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    replicas:
                      description: Instances that have a pod on a node that is not Down.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    restarting:
                      description: >-
                        Instances that still have a pod from before the group's entry in
                        `spec.restartRequests`.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    spares:
                      description: >-
                        Pods that stand in for instances whose hosts do not answer. No other count
                        includes them.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    stableTemplate:
                      description: |-
                        The hash of the last template that was ready on every instance. Failovers keep using it while a
                        newer one is rolled out.
                      nullable: true
                      type: string
                    takenDown:
                      description: |-
                        Instances that Drover stops for an update, a restart or a migration. Each counts against
                        `maxParallel` until it is healthy again.
                      properties:
                        indexes:
                          description: Their indexes, as ranges.
                          pattern: ^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$
                          type: string
                        nodes:
                          description: For a System Job, their nodes.
                          items:
                            type: string
                          type: array
                      type: object
                    updated:
                      description: Instances that run the current template and no other.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    waiting:
                      description: Why instances are waiting, one entry for each reason.
                      items:
                        description: Instances that wait for the same reason.
                        properties:
                          message:
                            description: The details, for the first of them.
                            type: string
                          reason:
                            description: The reason, as it also appears in conditions and Events.
                            type: string
                        required:
                        - message
                        - reason
                        type: object
                      type: array
                  required:
                  - desired
                  - name
                  - ready
                  - replicas
                  - updated
                  type: object
                type: array
              history:
                description: >-
                  The versions before `version`, the newest first, each with how its rollout
                  ended.
                items:
                  description: A version that a later one has followed.
                  properties:
                    failure:
                      description: Why it failed.
                      nullable: true
                      type: string
                    paused:
                      description: >-
                        It replaces no more instances, and has no deadline, until the annotation
                        `drover.dev/pause` is removed.
                      type: boolean
                    promoted:
                      description: Its canaries have been promoted.
                      type: boolean
                    revision:
                      description: The name of the version's ControllerRevision.
                      type: string
                    state:
                      description: "`Running`, `AwaitingPromotion`, `Successful`, `Failed` or `Reverted`."
                      enum:
                      - Running
                      - AwaitingPromotion
                      - Successful
                      - Failed
                      - Reverted
                      type: string
                    version:
                      description: >-
                        The number that it had. A spec that is run again gets a new one, and shares the
                        revision.
                      format: int64
                      type: integer
                  required:
                  - revision
                  - state
                  - version
                  type: object
                type: array
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes; -1 until Drover has seen
                  the Job.
                format: int64
                type: integer
              ready:
                default: 0
                description: Instances that have a ready pod on a node that is not Down.
                format: uint32
                minimum: 0.0
                type: integer
              replicas:
                default: 0
                description: Instances that have a pod on a node that is not Down.
                format: uint32
                minimum: 0.0
                type: integer
              result:
                description: "How a batch Job ended: `Complete`, `Failed`, or for a dispatch `Duplicate`."
                enum:
                - Complete
                - Failed
                - Duplicate
                - null
                nullable: true
                type: string
              runningVersion:
                description: After a revert, the version that runs in place of `version`.
                format: int64
                nullable: true
                type: integer
              schedule:
                description: When a periodic Job runs.
                nullable: true
                properties:
                  last:
                    description: The last scheduled time that was run or skipped.
                    format: date-time
                    nullable: true
                    type: string
                  next:
                    description: The next scheduled time. There is none while the Job is suspended.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              selector:
                description: A label selector for the Job's pods.
                nullable: true
                type: string
              stableRevision:
                description: >-
                  The name of the ControllerRevision of the last version that was healthy on
                  every instance.
                nullable: true
                type: string
              started:
                description: "While a Job with a deadline runs: when its time began."
                format: date-time
                nullable: true
                type: string
              ticket:
                description: "While a dispatch waits to be accepted: its place in the line. The lowest goes first."
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              updated:
                default: 0
                description: Instances that run the current template and no other.
                format: uint32
                minimum: 0.0
                type: integer
              version:
                description: >-
                  The number of the ControllerRevision that holds the current spec. Scaling makes
                  no new version.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Job
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.nomadName
          message: "this Job stands for a Nomad job of another name: give yours a metadata.name of its own"
          rule: "!oldSelf.spec.?nomadName.hasValue() || self.spec.?nomadName.orValue(self.metadata.name) == oldSelf.spec.nomadName"
    selectableFields:
    - jsonPath: .spec.type
    - jsonPath: .spec.dispatch.job
    - jsonPath: .status.result
    - jsonPath: .spec.nomadName
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.count
        statusReplicasPath: .status.replicas
      status: {}
