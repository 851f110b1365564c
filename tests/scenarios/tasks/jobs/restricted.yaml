# A manifest with a writable file, a signal and Vault, in a namespace that enforces Pod Security `restricted`.
apiVersion: v1
kind: Namespace
metadata:
  name: strict
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: drover.dev/v1alpha1
kind: Job
metadata: {name: strict, namespace: strict}
spec:
  groups:
    - name: app
      tasks:
        - name: app
          vault: {env: true}
      files:
        - name: flag
          path: /etc/flag
          writable: true
          onChange: Signal
          signal: SIGHUP
          template: '{{ with secret "kv/flags" }}the flag is {{ .Data.colour }}{{ end }}'
      template:
        spec:
          securityContext:
            runAsUser: 1000
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: app
              image: busybox:1.37
              command: [sh, -c, "trap 'cat /etc/flag; echo' HUP; while :; do sleep 3600 & wait; done"]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
