# Three web servers, each on a host port that Drover picks. `make demo` runs this Job.
#
#   kubectl apply -f examples/web.yaml
#   kubectl get sreg                      # their addresses
#   kubectl scale djob/web --replicas=5
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: web
spec:
  count: 3
  groups:
    - name: app
      ports:
        # Pod Security `baseline` forbids host ports. Without `dynamic`, the pod's address is registered.
        - {name: http, to: 8080, dynamic: true}
      services:
        - {name: web, port: http}
      # A group that names NOMAD_ALLOC_NAME may be sharded, so it gets a spare only if it asks.
      disconnect: {spares: true}
      template:
        spec:
          # As process 1, httpd ignores SIGTERM.
          terminationGracePeriodSeconds: 1
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: httpd
              image: busybox:1.37
              command:
                - sh
                - -c
                - |
                  mkdir -p /tmp/www
                  echo "Hello from $NOMAD_ALLOC_NAME at $NOMAD_ADDR_http" >/tmp/www/index.html
                  exec httpd -f -p "$NOMAD_PORT_http" -h /tmp/www
              # The registration is Passing while this succeeds.
              readinessProbe:
                httpGet: {path: /, port: 8080}
                periodSeconds: 1
                timeoutSeconds: 5
              resources:
                requests: {cpu: 50m, memory: 16Mi}
