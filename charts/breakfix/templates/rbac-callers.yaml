# `breakfix connect` and `breakfix eval` mint tokens for these two accounts. Bind their roles to people as well.
{{- range $name := list "breakfix-agent" "breakfix-operator" }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "breakfix.homeMetadata" (list $ $name) }}
automountServiceAccountToken: false
---
{{ include "breakfix.binding" (list $ $name "Role") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "breakfix.homeMetadata" (list $ "breakfix-agent") }}
rules:
  - { apiGroups: [breakfix.dev], resources: [episodes], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "breakfix.homeMetadata" (list $ "breakfix-operator") }}
rules:
  - { apiGroups: [breakfix.dev], resources: [episodes], verbs: [create, get, list, watch, delete] }
  # Known only to breakfix: the right to observe, step and end any episode.
  - { apiGroups: [breakfix.dev], resources: [episodes/play], verbs: [create] }
