{{- if not .Values.tls.secretName }}
# The server makes its own certificate. It keeps it in this one Secret, and publishes the CA in this ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "breakfix.homeMetadata" (list $ "breakfix-certificates") }}
rules:
  - { apiGroups: [""], resources: [secrets, configmaps], verbs: [create] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [breakfix-certificates], verbs: [get, update] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [breakfix-ca], verbs: [get, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "breakfix.homeMetadata" (list $ "breakfix-certificates") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: breakfix-certificates }
subjects:
  - { kind: ServiceAccount, name: breakfix, namespace: {{ .Release.Namespace | quote }} }
{{- end }}
