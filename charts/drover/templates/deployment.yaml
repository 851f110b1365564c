{{- $secrets := include "drover.catalog.secrets" . | fromYaml -}}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- $tasks := .Values.tasks | default dict -}}
{{- with $tasks.caSecret }}{{ $_ := set $secrets "task-ca" . }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "drover.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    type: RollingUpdate
    # A replica stops only after its successor's caches are warm.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "drover.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "drover.labels" . | nindent 8 }}
        drover.dev/replica-of: {{ include "drover.lease" . | quote }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "drover.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      # Drover exits within seconds of SIGTERM. The long grace is for a replica that is evicted
      # because its kubelet lost the API server: it gets no signal, and its token stays valid
      # through the grace period, so it keeps working even if its replacement has nowhere to run.
      terminationGracePeriodSeconds: 300
      tolerations:
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: {{ int .Values.unreachableTolerationSeconds }}
      topologySpreadConstraints:
        # Replicas share a node only when no other node is usable. Each revision is counted
        # alone, so a rollout needs no spare node and still ends with the replicas apart.
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "drover.selector" . | nindent 14 }}
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if not (hasKey (.Values.affinity | default dict) "podAntiAffinity") }}
        # The leader deletes a replica on a dead node before Kubernetes knows of the death. Unlike the
        # spread, this still counts that pod, and so keeps its successor off the same node.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "drover.selector" . | nindent 20 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            # The fence compares the Lease's holder with the pod name in the request's token.
            - --identity=$(POD_NAME)
            - --lease-namespace={{ .Release.Namespace }}
            - --lease-name={{ include "drover.lease" . }}
            - --listen=[::]:8080
            {{- with .Values.controller }}
            - --log-format={{ .logFormat }}
            - {{ printf "--log-level=%s" .logLevel | quote }}
            - --binding={{ .binding }}
            {{- if eq (toString .nodeLinks) "false" }}
            - --node-links=false
            {{- end }}
            - --max-silence={{ .maxSilence }}
            - --terminating-retention={{ .terminatingRetention }}
            - --dynamic-ports={{ .dynamicPorts }}
            {{- with .nodePortRange }}
            - --node-port-range={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.preemption }}
            - --preemption
            {{- end }}
            {{- range .Values.sharedPaths }}
            - {{ printf "--shared-path=%s" . | quote }}
            {{- end }}
            - {{ printf "--task-image=%s" ($tasks.image | default $image) | quote }}
            - --task-listen=[::]:8081
            - --task-url=http://{{ include "drover.name" . }}-tasks.{{ .Release.Namespace }}.svc:8081
            {{- if $tasks.caSecret }}
            - --task-ca-file=/etc/drover/task-ca/ca.crt
            {{- end }}
            {{- with .Values.vault }}
            {{- if .address }}
            - {{ printf "--vault-address=%s" .address | quote }}
            - {{ printf "--vault-auth-mount=%s" .authMount | quote }}
            - {{ printf "--vault-audience=%s" .audience | quote }}
            {{- end }}
            {{- end }}
            {{- with include "drover.catalog.args" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- with .Values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: DROVER_ADVERTISE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
            - name: tasks
              containerPort: 8081
            {{- if .Values.nomadApi.enabled }}
            - name: nomad-api
              containerPort: 4646
            {{- end }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            # A hung process is not given the pod's long grace.
            terminationGracePeriodSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- if $secrets }}
          # Whole directories: the kubelet never updates a subPath, and these files are read again.
          volumeMounts:
            {{- range $name, $_ := $secrets }}
            - name: {{ $name }}
              mountPath: /etc/drover/{{ $name }}
              readOnly: true
            {{- end }}
      volumes:
        {{- range $name, $secret := $secrets }}
        - name: {{ $name }}
          secret:
            secretName: {{ $secret | quote }}
        {{- end }}
          {{- end }}
