# A Job that runs only when it is dispatched, as dispatch.yaml does.
#
#   kubectl apply -f examples/parameterized.yaml
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: greet
spec:
  type: Batch
  parameterized:
    payload: Required
    metaRequired: [name]
    metaOptional: [greeting]
  # The default of the optional key.
  meta: {greeting: Hello}
  groups:
    - name: greet
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: greet
              image: busybox:1.37
              command: [sh, -c, 'echo "$NOMAD_META_greeting, $NOMAD_META_name"; cat /local/payload']
              resources:
                requests: {cpu: 10m, memory: 16Mi}
