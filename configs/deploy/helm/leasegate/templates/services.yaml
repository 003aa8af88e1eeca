apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "leasegate.labels" . | nindent 4 }}
spec:
  selector: {{- include "leasegate.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "leasegate.callerPorts" . | fromYaml }}
    - {name: {{ $name }}, port: {{ $port }}}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-admin
  labels: {{- include "leasegate.labels" . | nindent 4 }}
spec:
  selector: {{- include "leasegate.selector" . | nindent 4 }}
  # Metrics and the console matter most when no replica is ready.
  publishNotReadyAddresses: true
  ports:
    - {name: admin, port: 7701}
