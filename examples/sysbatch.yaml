# A command that runs once on every node.
#
#   kubectl apply -f examples/sysbatch.yaml
#   kubectl wait --for=condition=Complete djob/inventory
#   kubectl logs --prefix -l drover.dev/job=inventory
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: inventory
spec:
  type: SysBatch
  groups:
    - name: collect
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: collect
              image: busybox:1.37
              command: [sh, -c, 'uname -rm']
              resources:
                requests: {cpu: 10m, memory: 16Mi}
