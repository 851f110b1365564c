# A service that leaves a draining node one instance at a time, each after its replacement is healthy.
#
#   kubectl apply -f examples/drain.yaml
#   kubectl patch dnode/NODE --type=merge -p '{"spec": {"drain": {"deadline": "10m"}}}'
#   kubectl wait dnode/NODE --for=condition=Drained --timeout=10m
#   kubectl patch dnode/NODE --type=merge -p '{"spec": {"drain": null}}'    # it takes work again
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: front
spec:
  count: 3
  groups:
    - name: app
      migrate: {maxParallel: 1, minHealthyTime: 3s}
      shutdownDelay: 5s
      ports:
        - {name: http, to: 8080, dynamic: true}
      services:
        - {name: front, port: http}
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: httpd
              image: busybox:1.37
              command:
                - sh
                - -c
                - |
                  mkdir -p /tmp/www
                  echo front >/tmp/www/index.html
                  trap exit TERM
                  httpd -f -p 8080 -h /tmp/www & wait
              readinessProbe:
                httpGet: {path: /, port: 8080}
                periodSeconds: 1
                timeoutSeconds: 5
              resources:
                requests: {cpu: 50m, memory: 16Mi}
---
# Drover respects this until the drain's deadline. It is also what paces `kubectl drain`, which stops a
# pod before its replacement starts.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: front
spec:
  minAvailable: 2
  selector:
    matchLabels: {drover.dev/job: front}
