# A Job that Traefik's Nomad provider routes to, and a token for Traefik. The chart needs nomadApi.enabled.
#
#   kubectl apply -f examples/traefik.yaml
#   kubectl get secret traefik-token -o go-template='{{.data.token | base64decode}}'
#   kubectl -n drover-system get configmap drover-nomad-ca -o jsonpath='{.data.ca\.crt}' >drover-ca.crt
#
# Give Traefik the token, the authority, and https://drover-nomad.drover-system:4646; see docs/nomad-api.md.
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: shop
spec:
  count: 3
  groups:
    - name: app
      ports:
        - {name: http, to: 8080}
      services:
        - name: shop
          port: http
          tags:
            - traefik.enable=true
            - traefik.http.routers.shop.rule=PathPrefix(`/shop`)
      template:
        spec:
          # As process 1, httpd ignores SIGTERM.
          terminationGracePeriodSeconds: 1
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: httpd
              image: busybox:1.37
              command: [sh, -c, 'mkdir /tmp/www && hostname >/tmp/www/shop && exec httpd -f -p 8080 -h /tmp/www']
              readinessProbe:
                httpGet: {path: /shop, port: 8080}
              resources:
                requests: {cpu: 50m, memory: 16Mi}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: traefik
---
# Traefik reads its token once, so it needs one that does not expire. Delete the Secret to revoke it.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: traefik-token
  annotations: {kubernetes.io/service-account.name: traefik}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read-catalog
rules:
  # Only Traefik's allowEmptyServices needs jobs/outline, which shows names, counts and services.
  # Never grant it jobs: the token could then read their pod templates at the API server.
  - apiGroups: [drover.dev]
    resources: [serviceregistrations, jobs/outline]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: traefik
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-catalog}
subjects:
  - {kind: ServiceAccount, name: traefik}
