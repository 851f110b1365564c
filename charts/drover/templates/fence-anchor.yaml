{{- if .Values.fence.enabled }}
---
# When the last bound policy with a Lease parameter is removed, kube-apiserver stops watching
# Leases for admission and does not resume until it restarts. A fence installed after that sees
# the old holder forever and refuses the real leader. This policy and its binding match no
# request; they outlive the release to keep that watch open.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "drover.name" . }}-fence-anchor
  labels:
    {{- include "drover.labels" . | nindent 4 }}
    app.kubernetes.io/component: fence-anchor
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  matchConstraints:
    resourceRules:
      - apiGroups: [drover.dev]
        apiVersions: ["*"]
        operations: [CONNECT]
        resources: [nothing]
  validations:
    - expression: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "drover.name" . }}-fence-anchor
  labels:
    {{- include "drover.labels" . | nindent 4 }}
    app.kubernetes.io/component: fence-anchor
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: {{ include "drover.name" . }}-fence-anchor
  validationActions: [Audit]
  paramRef:
    name: {{ include "drover.lease" . }}
    namespace: {{ .Release.Namespace | quote }}
    parameterNotFoundAction: Allow
{{- end }}
