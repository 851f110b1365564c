{{- define "drover.fence.binding" -}}
policyName: {{ include "drover.name" . }}-fence
validationActions: [Deny]
paramRef:
  name: {{ include "drover.lease" . }}
  namespace: {{ .Release.Namespace | quote }}
  # The Lease is looked up before matchConditions: Deny would refuse every user while it is missing.
  parameterNotFoundAction: Allow
{{- end -}}

{{- if .Values.fence.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "drover.name" . }}-fence
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  # Fail would refuse every user while an API server has yet to load its Leases.
  # An error therefore admits the request, so the conditions must handle every missing field.
  failurePolicy: Ignore
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [pods, pods/eviction, pods/resize, services, configmaps, secrets, serviceaccounts]
      - apiGroups: [discovery.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [endpointslices]
      - apiGroups: [apps]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [controllerrevisions]
      - apiGroups: [drover.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*/*"]
      - apiGroups: [events.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [events]
  # The API server converts the whole object for each kind of expression that it reaches. So the
  # conditions decide, and the leader's writes never reach the validation.
  matchConditions:
    - name: from-drover
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "drover.serviceAccount" . }}'
    - name: not-from-the-holder
      expression: >-
        !(params.?spec.?holderIdentity.orValue('') in
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]))
  validations:
    - expression: "false"
      # The controller recognises a refusal by the words "not the Drover leader".
      message: "not the Drover leader: only the pod that holds the Lease {{ .Release.Namespace }}/{{ include "drover.lease" . }} may write"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "drover.name" . }}-fence-labelled
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  {{- include "drover.fence.binding" . | nindent 2 }}
  # Other workloads' objects never reach the policy.
  matchResources:
    objectSelector:
      matchExpressions:
        - key: drover.dev/job
          operator: Exists
    resourceRules:
      - apiGroups: ["", apps]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [pods, pods/resize, controllerrevisions, configmaps, secrets, serviceaccounts]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "drover.name" . }}-fence-services
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  {{- include "drover.fence.binding" . | nindent 2 }}
  # A Service may be shared by several Jobs, so it has no Job's label.
  matchResources:
    objectSelector:
      matchExpressions:
        - key: drover.dev/service
          operator: Exists
    resourceRules:
      - apiGroups: ["", discovery.k8s.io]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [services, endpointslices]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "drover.name" . }}-fence-unlabelled
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  {{- include "drover.fence.binding" . | nindent 2 }}
  # These carry no label to select on: an Eviction does not have its pod's.
  matchResources:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [pods/eviction]
      - apiGroups: [drover.dev, events.k8s.io]
        apiVersions: ["*"]
        operations: ["*"]
        resources: ["*/*"]
{{- end }}
