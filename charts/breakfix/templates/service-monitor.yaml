{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: breakfix
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.serviceMonitor.labels (include "breakfix.labels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels: {{- include "breakfix.serverSelector" . | nindent 6 }}
  endpoints:
    - port: {{ include "breakfix.scheme" . }}
      scheme: {{ include "breakfix.scheme" . }}
      interval: {{ .Values.serviceMonitor.interval }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
{{- end }}
