# Three shards of work, each run to its end once.
#
#   kubectl apply -f examples/batch.yaml
#   kubectl wait --for=condition=Complete djob/shards
#   kubectl logs -l drover.dev/job=shards
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: shards
spec:
  type: Batch
  count: 3
  # The Job remembers which instances have finished, so their pods can go first.
  retention: {pods: 10m, job: 1h}
  groups:
    - name: work
      # A shard that fails is restarted twice in place, and then gets one more pod.
      restart: {attempts: 2}
      reschedule: {attempts: 1, delay: 5s}
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: work
              image: busybox:1.37
              command: [sh, -c, 'sleep 5; echo "Shard $NOMAD_ALLOC_INDEX is done"']
              resources:
                requests: {cpu: 10m, memory: 16Mi}
