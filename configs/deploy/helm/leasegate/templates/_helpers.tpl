{{- define "leasegate.selector" -}}
app.kubernetes.io/name: leasegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "leasegate.labels" -}}
{{ include "leasegate.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The gateway's configuration: the values, under what the pod's layout dictates. */}}
{{- define "leasegate.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $_ := required "config.redis is required: replicas share their state through it" $config.redis }}
{{- if gt (mul 2 .Values.drain.delaySeconds) (int64 .Values.drain.timeoutSeconds) }}
{{- fail "drain.delaySeconds may be half of drain.timeoutSeconds at most" }}
{{- end }}
{{- $_ = mergeOverwrite $config (dict
  "listen" ":7700"
  "admin" (dict "listen" ":7701")
  "data_dir" "/var/lib/leasegate"
  "drain_delay" (printf "%ds" (int .Values.drain.delaySeconds))
  "drain_timeout" (printf "%ds" (int .Values.drain.timeoutSeconds))) }}
{{- if .Values.tls.plaintext }}
{{- $_ = set $config "allow_plaintext" true }}
{{- else }}
{{- range $listener := compact (list $config $config.admin $config.forward_proxy $config.postgres) }}
{{- $_ = set $listener "tls" (merge (dict "cert_file" "/etc/leasegate/tls/tls.crt" "key" "file:/etc/leasegate/tls/tls.key") ($listener.tls | default dict)) }}
{{- end }}
{{- end }}
{{- $url := printf "%s://%s.%s.svc:7700" (ternary "http" "https" .Values.tls.plaintext) .Release.Name .Release.Namespace }}
{{- toYaml (merge $config (dict "public_url" $url)) }}
{{- end }}

{{/* A hash of the settings that a gateway reads only when it starts. */}}
{{- define "leasegate.startSettings" -}}
{{- $config := include "leasegate.config" . | fromYaml }}
{{- list
  (pick $config "tls" "master_key" "other_keys" "redis" "forward_proxy" "postgres" "audit")
  $config.admin.tls
  (dig "telemetry" "otlp_endpoint" "" $config) | toJson | sha256sum }}
{{- end }}

{{/* The ports that callers use, by name. */}}
{{- define "leasegate.callerPorts" -}}
main: 7700
{{- with .Values.config.forward_proxy }}
forward: {{ splitList ":" .listen | last }}
{{- end }}
{{- with .Values.config.postgres }}
postgres: {{ splitList ":" .listen | last }}
{{- end }}
{{- end }}
