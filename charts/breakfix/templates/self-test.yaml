{{- if include "breakfix.hasHooks" . }}
apiVersion: v1
kind: Pod
metadata:
  name: breakfix-self-test
  namespace: {{ .Release.Namespace }}
  labels: {{- include "breakfix.labels" . | nindent 4 }}
    app.kubernetes.io/component: self-test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  serviceAccountName: breakfix-agent
  automountServiceAccountToken: true
  restartPolicy: Never
  {{- include "breakfix.pod" . | nindent 2 }}
  containers:
    - name: self-test
      {{- include "breakfix.container" . | nindent 6 }}
      args:
        - self-test
        - breakfix.{{ .Release.Namespace }}.svc:8000
        - {{ if .Values.tls.secretName }}--tls=/tls{{ else }}--ca=/tls/ca.crt{{ end }}
      volumeMounts:
        - { name: tls, mountPath: /tls, readOnly: true }
  volumes:
    {{- with .Values.tls.secretName }}
    - { name: tls, secret: { secretName: {{ quote . }}, items: [{ key: tls.crt, path: tls.crt }] } }
    {{- else }}
    - { name: tls, configMap: { name: breakfix-ca } }
    {{- end }}
{{- end }}
