# A task with three rendered files. Apply services.yaml too, and grant Drover the namespace's Secrets
# with the chart's rbac.secretNamespaces.
#
#   kubectl scale djob/greeter --replicas=3                       # /etc/client/upstreams follows
#   kubectl patch configmap client -p '{"data":{"mood":"bold"}}'  # the pod is replaced
apiVersion: v1
kind: ConfigMap
metadata:
  name: client
  labels: {drover.dev/files: keys}
data:
  mood: calm
---
# A key that is a secret belongs in a Secret, which may share the ConfigMap's path.
apiVersion: v1
kind: Secret
metadata:
  name: client-keys
  labels: {drover.dev/files: keys}
  annotations: {drover.dev/path: client}
stringData:
  password: key-sesame
---
# A Nomad variable.
apiVersion: v1
kind: Secret
metadata:
  name: client
  labels: {drover.dev/files: source}
  annotations: {drover.dev/path: nomad/jobs/client}
stringData:
  token: open-sesame
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata:
  name: client
spec:
  groups:
    - name: app
      update: {minHealthyTime: 2s}
      files:
        - name: upstreams
          path: /etc/client/upstreams
          onChange: Update
          template: |
            {{ range nomadService "greeter" -}}
            {{ .Address }}:{{ .Port }}
            {{ end -}}
        - name: settings
          env: true
          template: |
            MOOD={{ key "client/mood" | toJSON }}
            PASSWORD={{ key "client/password" | toJSON }}
        - name: token
          path: /etc/token
          template: '{{ with nomadVar "nomad/jobs/client" }}{{ .token }}{{ end }}'
      template:
        spec:
          terminationGracePeriodSeconds: 1
          securityContext: {runAsNonRoot: true, runAsUser: 65534}
          containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, 'while sleep 10; do echo "$MOOD:" $(cat /etc/client/upstreams); done']
              resources:
                requests: {cpu: 10m, memory: 16Mi}
