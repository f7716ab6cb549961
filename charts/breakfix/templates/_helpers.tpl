{{/* Names are fixed, not derived from the release: a cluster has one breakfix. */}}

{{- define "breakfix.labels" -}}
app.kubernetes.io/name: breakfix
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "breakfix.serverSelector" -}}
app.kubernetes.io/name: breakfix
app.kubernetes.io/component: server
{{- end }}

{{- define "breakfix.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* Metadata for a cluster-scoped object. Takes (list $ NAME). */}}
{{- define "breakfix.metadata" -}}
metadata:
  name: {{ index . 1 }}
  labels: {{- include "breakfix.labels" (first .) | nindent 4 }}
{{- end }}

{{/* The same, in the release's namespace. */}}
{{- define "breakfix.homeMetadata" -}}
{{ include "breakfix.metadata" . }}
  namespace: {{ (first .).Release.Namespace }}
{{- end }}

{{/* Binds a role to the ServiceAccount of the same name. Takes (list $ NAME ROLE_KIND). */}}
{{- define "breakfix.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ last . }}Binding
{{ include (eq (last .) "Role" | ternary "breakfix.homeMetadata" "breakfix.metadata") . }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ last . }}, name: {{ index . 1 }} }
subjects:
  - { kind: ServiceAccount, name: {{ index . 1 }}, namespace: {{ (first .).Release.Namespace | quote }} }
{{- end }}

{{/* Opens a fail-closed admission policy, and binds it. Takes (list $ NAME); the policy's spec follows. */}}
{{- define "breakfix.policy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "breakfix.metadata" . }}
spec:
  policyName: {{ index . 1 }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "breakfix.metadata" . }}
spec:
  failurePolicy: Fail
{{- end }}

{{- define "breakfix.isEpisodeAccount" -}}
request.userInfo.username.startsWith('system:serviceaccount:{{ .Release.Namespace }}:ep-')
{{- end }}

{{- define "breakfix.isServer" -}}
request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:breakfix'
{{- end }}
