apiVersion: v1
kind: Service
metadata:
  name: {{ include "drover.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "drover.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: http
---
# Pods that render their own files say here what they need.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "drover.name" . }}-tasks
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drover.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "drover.selector" . | nindent 4 }}
  ports:
    - name: tasks
      port: 8081
      targetPort: tasks
