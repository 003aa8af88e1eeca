{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "leasegate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "leasegate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peers would admit everyone, so it is left out. */}}
  ingress:
    {{- with .Values.networkPolicy.callers }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        {{- range include "leasegate.callerPorts" $ | fromYaml }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- with .Values.networkPolicy.operators }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - port: 7701
    {{- end }}
  egress: {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
