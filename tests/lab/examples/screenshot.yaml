# What runs beside examples/web.yaml in the README's picture.
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: api}
spec:
  count: 3
  algorithm: Spread
  groups:
    - name: app
      ports: [{name: http, to: 8080}]
      services: [{name: api, port: http}]
      update: {minHealthyTime: 1s}
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: main
              image: busybox:1.37
              command: [httpd, -f, -p, "8080"]
              resources: {requests: {cpu: 250m, memory: 512Mi}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: checkout}
spec:
  count: 2
  algorithm: Spread
  groups:
    - name: app
      ports: [{name: http, to: 8080}]
      services: [{name: checkout, port: http}]
      update: {minHealthyTime: 1s}
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: main
              image: busybox:1.37
              command: [httpd, -f, -p, "8080"]
              resources: {requests: {cpu: 200m, memory: 384Mi}}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: search}
spec:
  count: 2
  algorithm: Spread
  groups:
    - name: app
      ports: [{name: http, to: 8080}]
      services: [{name: search, port: http}]
      update: {minHealthyTime: 1s}
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: main
              image: busybox:1.37
              command: [httpd, -f, -p, "8080"]
              resources: {requests: {cpu: 150m, memory: 768Mi}}
