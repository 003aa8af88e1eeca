apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "leasegate.labels" . | nindent 4 }}
  {{- with .Values.workloadIdentity.azureClientId }}
  annotations:
    azure.workload.identity/client-id: {{ quote . }}
  {{- end }}
automountServiceAccountToken: false
