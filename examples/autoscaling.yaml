# A HorizontalPodAutoscaler sets the count of a Job with one group. To follow load it needs a metrics
# server; without one it only keeps the count between its limits.
#
#   kubectl apply -f examples/autoscaling.yaml
#   kubectl get hpa/search djob/search
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: search
spec:
  # The autoscaler needs a count to start from. Applying this file again sets it back for a moment.
  count: 1
  groups:
    - name: app
      ports:
        - {name: http, to: 8080}
      services:
        - {name: search, port: http}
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
                  echo search >/tmp/www/index.html
                  trap exit TERM
                  httpd -f -p 8080 -h /tmp/www & wait
              readinessProbe:
                httpGet: {path: /, port: 8080}
                periodSeconds: 1
                timeoutSeconds: 5
              resources:
                requests: {cpu: 50m, memory: 16Mi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: search
spec:
  scaleTargetRef: {apiVersion: drover.dev/v1alpha1, kind: Job, name: search}
  minReplicas: 3
  maxReplicas: 6
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
