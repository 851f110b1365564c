# Four caches, kept off Windows and spot nodes, drawn to SSDs and shared out over two datacenters.
# Only the constraints are binding, so this also runs on a cluster that has none of these attributes.
#
#   kubectl patch dnode/NODE --type=merge -p '{"spec": {"datacenter": "dc2", "meta": {"disk": "ssd"}}}'
#   kubectl apply -f examples/placement.yaml
#   kubectl get pods -o wide -l drover.dev/job=cache
#   kubectl get djob/cache -o wide        # if an instance is blocked, why
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: cache
spec:
  count: 4
  constraints:
    - {attribute: attr.kernel.name, value: linux}
    # A node that has no class passes.
    - {attribute: node.class, operator: '!=', value: spot}
  affinities:
    - {attribute: meta.disk, value: ssd, weight: 50}
  spreads:
    - attribute: node.datacenter
      targets:
        - {value: dc1, percent: 75}
        - {value: dc2, percent: 25}
  # Prefer the emptiest node. The default, BinPack, prefers the fullest.
  algorithm: Spread
  groups:
    - name: cache
      template:
        spec:
          # As process 1, the shell ignores SIGTERM.
          terminationGracePeriodSeconds: 1
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: cache
              image: busybox:1.37
              command: [sh, -c, 'echo "$NOMAD_ALLOC_NAME is in $NOMAD_DC"; while sleep 60; do :; done']
              resources:
                requests: {cpu: 10m, memory: 16Mi}
