# When room is short, these instances are placed before those of a lower PriorityClass.
#
#   kubectl apply -f examples/priority.yaml
#   kubectl get djob/checkout -o wide     # if an instance is blocked, what it lacks
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: revenue
value: 1000
description: Services that take orders.
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: checkout
spec:
  count: 2
  groups:
    - name: app
      template:
        spec:
          priorityClassName: revenue
          # As process 1, the shell ignores SIGTERM.
          terminationGracePeriodSeconds: 1
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: app
              image: busybox:1.37
              command: [sh, -c, 'while sleep 60; do :; done']
              resources:
                requests: {cpu: 250m, memory: 16Mi}
