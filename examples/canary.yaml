# A new version runs as one canary beside the old pods, under its own tag, until you promote it.
#
#   kubectl apply -f examples/canary.yaml
#   kubectl patch djob/api --type=merge -p '{"spec": {"meta": {"release": "2"}}}'
#   kubectl get sreg -o wide                                  # the canary's address
#   kubectl annotate --overwrite djob/api drover.dev/promote=2    # the VERSION of `kubectl get djob`
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: api
spec:
  count: 2
  meta: {release: "1"}
  groups:
    - name: app
      # With `autoPromote: true`, healthy canaries wait for nobody.
      update: {canary: 1, minHealthyTime: 3s}
      shutdownDelay: 5s
      ports:
        - {name: http, to: 8080}
      services:
        - {name: api, port: http, tags: [live], canaryTags: [canary]}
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
                  echo "api $NOMAD_META_release" >/tmp/www/index.html
                  trap exit TERM
                  httpd -f -p 8080 -h /tmp/www & wait
              readinessProbe:
                httpGet: {path: /, port: 8080}
                periodSeconds: 1
                timeoutSeconds: 5
              resources:
                requests: {cpu: 50m, memory: 16Mi}
