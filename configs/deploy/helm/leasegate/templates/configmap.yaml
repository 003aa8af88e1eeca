apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "leasegate.labels" . | nindent 4 }}
data:
  leasegate.yaml: |
    {{- include "leasegate.config" . | nindent 4 }}
