---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceregistrations.drover.dev
spec:
  group: drover.dev
  names:
    categories:
    - drover
    kind: ServiceRegistration
    plural: serviceregistrations
    shortNames:
    - sreg
    singular: serviceregistration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.service
      name: Service
      type: string
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .spec.port
      name: Port
      type: integer
    - jsonPath: .status.health
      name: Health
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.podRef.name
      name: Pod
      priority: 1
      type: string
    - jsonPath: .spec.tags
      name: Tags
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A ServiceRegistration is one address in the service catalog. Drover writes one
          for each running pod and service of a Job; you can add your own for things
          outside the cluster.
        properties:
          spec:
            description: Where one instance of a service can be reached.
            properties:
              address:
                description: >-
                  An IPv4 or IPv6 address. Loopback, link-local, multicast and unspecified
                  addresses are refused.
                maxLength: 45
                type: string
                x-kubernetes-validations:
                - message: must be an IPv4 or IPv6 address
                  rule: isIP(self)
                - message: must not be a loopback, link-local, multicast or unspecified address
                  rule: "!isIP(self) || ip(self).isGlobalUnicast()"
              alsoUDP:
                description: The TCP port takes UDP too, and the Kubernetes Service serves both.
                type: boolean
              datacenter:
                description: The datacenter that consumers of the catalog are told. Defaults to `dc1`.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              endpoint:
                description: |-
                  Where that Service sends its traffic. Defaults to `address` and `port`. If those are a host port, this
                  is the pod's own address and port: a Service cannot reach a host port from the same node.
                nullable: true
                properties:
                  address:
                    description: >-
                      An IPv4 or IPv6 address. Loopback, link-local, multicast and unspecified
                      addresses are refused.
                    maxLength: 45
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IPv4 or IPv6 address
                      rule: isIP(self)
                    - message: must not be a loopback, link-local, multicast or unspecified address
                      rule: "!isIP(self) || ip(self).isGlobalUnicast()"
                  port:
                    description: The port at that address.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                required:
                - address
                - port
                type: object
              expose:
                description: "The Kubernetes Service of this name: `ClusterIP`, the default, `Headless` or `None`."
                enum:
                - ClusterIP
                - Headless
                - None
                type: string
              meta:
                additionalProperties:
                  maxLength: 1024
                  type: string
                description: Keys and values for consumers of the catalog.
                maxProperties: 64
                type: object
              nodeName:
                description: |-
                  The node that the address depends on. The registration is Critical while the node is Down, and is
                  deleted once the node no longer exists.
                maxLength: 253
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be lower-case letters, digits, - and ., and start and end with a letter or
                    digit
                  rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
              podRef:
                description: |-
                  The pod, in this namespace, that serves the address. Health follows the pod's, and the registration
                  is deleted once the pod is gone or finished.
                nullable: true
                properties:
                  name:
                    description: The pod's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be lower-case letters, digits, - and ., and start and end with a letter or
                        digit
                      rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                  uid:
                    description: The pod's UID. If given, a later pod of the same name does not count.
                    maxLength: 64
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - name
                type: object
              port:
                description: The port at that address.
                format: uint16
                maximum: 65535.0
                minimum: 1.0
                type: integer
              protocol:
                default: TCP
                description: TCP, UDP or SCTP.
                enum:
                - TCP
                - UDP
                - SCTP
                type: string
              service:
                description: The service's name.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be lower-case letters, digits and -, and start and end with a letter or
                    digit
                  rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              servicePort:
                description: The port of that Service. Defaults to `port`.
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
            - address
            - port
            - service
            type: object
            x-kubernetes-validations:
            - fieldPath: .servicePort
              message: "with expose: None there is no Service to have a port"
              rule: "!has(self.servicePort) || self.?expose.orValue('') != 'None'"
            - fieldPath: .endpoint
              message: "with expose: None there is no Service to have an endpoint"
              rule: "!has(self.endpoint) || self.?expose.orValue('') != 'None'"
            - fieldPath: .alsoUDP
              message: "alsoUDP adds UDP to a TCP port: leave out `protocol`"
              rule: "!self.?alsoUDP.orValue(false) || self.protocol == 'TCP'"
          status:
            description: What Drover last observed of a registration.
            nullable: true
            properties:
              health:
                description: "`Passing` if the address should get traffic, else `Critical`. Missing health is not passing."
                enum:
                - Passing
                - Critical
                - null
                nullable: true
                type: string
              provisional:
                description: |-
                  Set while the health is expected to change back. `Withheld`: the address is on a host that has stopped answering,
                  and would otherwise be Passing. `Spare`: it stands in for one there. `Restarting`: its task restarts in place.
                enum:
                - Withheld
                - Spare
                - Restarting
                - null
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ServiceRegistration
        type: object
    selectableFields:
    - jsonPath: .spec.service
    - jsonPath: .spec.nodeName
    - jsonPath: .spec.podRef.name
    - jsonPath: .status.health
    served: true
    storage: true
    subresources:
      status: {}
