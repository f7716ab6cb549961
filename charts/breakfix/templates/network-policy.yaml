{{- if .Values.networkPolicy.enabled }}
# Egress stays open: the server calls the API server, the kubelets and any Service that a check names.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "breakfix.homeMetadata" (list $ "breakfix") }}
spec:
  podSelector:
    matchLabels: {{- include "breakfix.serverSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: https }]
      from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: breakfix } }
        {{- range .Values.networkPolicy.from }}
        - {{ toJson . }}
        {{- end }}
    {{- if include "breakfix.prometheusUrl" . }}
    - ports: [{ port: 9090 }]
      from: [{ namespaceSelector: { matchLabels: { breakfix.dev/episode: "true" } } }]
    {{- end }}
    {{- if .Values.metricsApi.enabled }}
    # No selector can name the API server. This port takes only its client certificate.
    - ports: [{ port: 8443 }]
    {{- end }}
{{- end }}
