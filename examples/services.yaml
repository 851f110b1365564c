# A web server behind two Kubernetes Services. In any pod of the namespace:
#
#   wget -qO- http://greeter      # through the cluster IP
#   nslookup greeter-pods         # each instance's address
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: greeter
spec:
  count: 2
  algorithm: Spread
  groups:
    - name: app
      ports:
        - {name: http, to: 8080}
      services:
        - {name: greeter, port: http, servicePort: 80}
        - {name: greeter-pods, port: http, expose: Headless}
      template:
        spec:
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
                  echo "$NOMAD_ADDR_http" >/tmp/www/index.html
                  exec httpd -f -p 8080 -h /tmp/www
              readinessProbe:
                httpGet: {path: /, port: 8080}
                periodSeconds: 1
                timeoutSeconds: 5
              resources:
                requests: {cpu: 50m, memory: 16Mi}
