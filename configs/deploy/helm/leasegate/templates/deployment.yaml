{{- $scheme := ternary "HTTP" "HTTPS" .Values.tls.plaintext -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "leasegate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "leasegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "leasegate.labels" . | nindent 8 }}
        {{- if .Values.workloadIdentity.azureClientId }}
        azure.workload.identity/use: "true"
        {{- end }}
      annotations:
        leasegate/start-settings: {{ include "leasegate.startSettings" . | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drain.timeoutSeconds 5 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "leasegate.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: leasegate
          image: {{ required "image is required: build it from the Dockerfile" .Values.image | quote }}
          args: [serve]
          workingDir: /etc/leasegate/config
          ports:
            {{- range $name, $port := include "leasegate.callerPorts" . | fromYaml }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
            - {name: admin, containerPort: 7701}
          readinessProbe:
            httpGet: {path: /readyz, port: main, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # Not /readyz: a restart does not bring Redis back.
          livenessProbe:
            httpGet: {path: /healthz, port: main, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/leasegate/config, readOnly: true}
            - {name: secrets, mountPath: /etc/leasegate/secrets, readOnly: true}
            - {name: data, mountPath: /var/lib/leasegate}
            {{- if not .Values.tls.plaintext }}
            - {name: tls, mountPath: /etc/leasegate/tls, readOnly: true}
            {{- end }}
            {{- if .Values.workloadIdentity.audience }}
            - {name: identity, mountPath: /var/run/secrets/leasegate, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: secrets
          secret: {secretName: {{ quote .Values.secretName }}, defaultMode: 288} # 0440
        - name: data
          emptyDir: {}
        {{- if not .Values.tls.plaintext }}
        - name: tls
          secret: {secretName: {{ quote .Values.tls.secretName }}, defaultMode: 288}
        {{- end }}
        {{- with .Values.workloadIdentity.audience }}
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: {{ quote . }}, expirationSeconds: 3600}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
