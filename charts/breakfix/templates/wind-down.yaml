{{- if include "breakfix.hasHooks" . }}
# Stops the server and undoes all that it holds. If it cannot, it brings the server back, and the uninstall fails.
apiVersion: batch/v1
kind: Job
{{ include "breakfix.homeMetadata" (list $ "breakfix-wind-down") }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  # A pod that starts after Helm has given up must not stop a server that is meant to stay.
  activeDeadlineSeconds: 290
  template:
    metadata:
      labels: { app.kubernetes.io/name: breakfix, app.kubernetes.io/component: wind-down }
    spec:
      serviceAccountName: breakfix
      restartPolicy: Never
      {{- include "breakfix.pod" . | nindent 6 }}
      containers:
        - name: wind-down
          {{- include "breakfix.container" . | nindent 10 }}
          args: [wind-down]
{{- end }}
