apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "leasegate.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # While Redis is down no replica is ready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "leasegate.selector" . | nindent 6 }}
