{{- if .Values.helper.enabled }}
apiVersion: v1
kind: Namespace
{{ include "breakfix.metadata" (list $ "breakfix-helpers") }}
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: helper, namespace: breakfix-helpers }
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
{{- range $role := list (list "helper" "breakfix-helpers" "[get, patch]") (list "breakfix" $.Release.Namespace "[get, list, create, patch, delete]") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ first $role }}, namespace: breakfix-helpers }
rules:
  - { apiGroups: [""], resources: [pods], verbs: {{ last $role }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: {{ first $role }}, namespace: breakfix-helpers }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ first $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ first $role }}, namespace: {{ index $role 1 | quote }} }
{{- end }}
{{- end }}
