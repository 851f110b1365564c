# One agent on every Linux node, including those that join later.
#
#   kubectl apply -f examples/system.yaml
#   kubectl get pods -o wide -l drover.dev/job=agent
#   kubectl patch djob/agent --type=merge -p '{"spec": {"suspend": true}}'   # stop it, and keep the Job
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: agent
spec:
  type: System
  constraints:
    - {attribute: attr.kernel.name, value: linux}
  groups:
    - name: agent
      template:
        spec:
          # As process 1, the shell ignores SIGTERM.
          terminationGracePeriodSeconds: 1
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: agent
              image: busybox:1.37
              command: [sh, -c, 'while uptime; do sleep 60; done']
              resources:
                requests: {cpu: 10m, memory: 16Mi}
