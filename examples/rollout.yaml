# A rolling update that drops no request, and takes itself back if the new version is broken.
#
#   kubectl apply -f examples/rollout.yaml
#   kubectl patch djob/shop --type=merge -p '{"spec": {"meta": {"release": "2"}}}'
#   kubectl patch djob/shop --type=merge -p '{"spec": {"meta": {"release": "broken"}}}'
#   kubectl get djob/shop -o wide --watch                     # Reverted, after 30 s
#   kubectl get controllerrevisions -l drover.dev/job=shop    # the history
#   kubectl annotate djob/shop drover.dev/revert=3:1          # while the spec is version 3, run version 1
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: shop
spec:
  count: 3
  meta: {release: "1"}
  groups:
    - name: app
      update:
        maxParallel: 2
        minHealthyTime: 3s
        healthyDeadline: 30s
        progressDeadline: 2m
        autoRevert: true
      # An old pod serves on for this long after it leaves the catalog, so that clients have time to notice.
      shutdownDelay: 5s
      ports:
        - {name: http, to: 8080, dynamic: true}
      services:
        - {name: shop, port: http}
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
                  [ "$NOMAD_META_release" = broken ] || echo "shop $NOMAD_META_release" >/tmp/www/index.html
                  trap exit TERM
                  httpd -f -p 8080 -h /tmp/www & wait
              readinessProbe:
                httpGet: {path: /, port: 8080}
                periodSeconds: 1
                timeoutSeconds: 5
              resources:
                requests: {cpu: 50m, memory: 16Mi}
