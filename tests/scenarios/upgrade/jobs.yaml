# What a release is given to run when its fixture is recorded. The images named `updated` then get a second version.
---
apiVersion: drover.dev/v1alpha1
kind: Node
metadata: {name: n1}
spec: {datacenter: east, meta: {rack: a}, reservedPorts: "22"}
---
apiVersion: drover.dev/v1alpha1
kind: ServiceRegistration
metadata: {name: legacy}
spec: {service: legacy, address: 192.0.2.7, port: 5432, tags: [primary]}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: web}
spec:
  count: 3
  meta: {team: shop}
  spreads: [{attribute: node.datacenter}]
  groups:
    - name: app
      update: {minHealthyTime: 1s}
      shutdownDelay: 1s
      ports: [{name: http, to: 8080, dynamic: true}, {name: admin, to: 9090}]
      services: [{name: web, port: http, tags: [public]}]
      files: [{name: motd, path: /etc/motd, template: 'legacy is at {{ range nomadService "legacy" }}{{ .Address }}{{ end }}'}]
      template: {spec: {containers: [{name: main, image: "example.test/updated:1", resources: {requests: {cpu: 100m}}}]}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: canary}
spec:
  count: 2
  groups:
    - name: app
      update: {canary: 1, minHealthyTime: 1s}
      template: {spec: {containers: [{name: main, image: "example.test/updated:1", resources: {requests: {cpu: 100m}}}]}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: solo}
spec:
  groups:
    - name: app
      update: {minHealthyTime: 1s}
      disconnect: {replace: false}
      ports: [{name: db, static: 5432}]
      template: {spec: {containers: [{name: main, image: "example.test/app:1", resources: {requests: {cpu: 100m}}}]}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: agent}
spec:
  type: System
  groups:
    - name: app
      update: {minHealthyTime: 1s}
      template: {spec: {containers: [{name: main, image: "example.test/app:1", resources: {requests: {cpu: 100m}}}]}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: stopped}
spec:
  suspend: true
  groups:
    - name: app
      update: {minHealthyTime: 1s}
      template: {spec: {containers: [{name: main, image: "example.test/app:1", resources: {requests: {cpu: 100m}}}]}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: nightly}
spec:
  type: Batch
  periodic: {crons: ["0 3 29 2 * 2096"], timeZone: Europe/Oslo}
  groups:
    - name: app
      template: {spec: {containers: [{name: main, image: "example.test/app:1", resources: {requests: {cpu: 100m}}}]}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: report}
spec:
  type: Batch
  parameterized: {metaRequired: [customer]}
  groups:
    - name: app
      template: {spec: {containers: [{name: main, image: "example.test/app:1", resources: {requests: {cpu: 100m}}}]}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: once}
spec:
  type: Batch
  groups:
    - name: app
      template: {spec: {containers: [{name: main, image: "example.test/app:1", resources: {requests: {cpu: 100m}}}]}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: report-1}
spec: {type: Batch, dispatch: {job: report, meta: {customer: acme}, payload: hello, idempotencyKey: first}}
