# A removal may take the server's rights before it stops the server. So the server makes the account breakfix-wind-down,
# which is in no manifest, and undoes its faults with that. Kubernetes lets it grant no more than it has itself, and the
# policy breakfix-server admits only that account's own roles and bindings.
{{- $rbac := "apiGroups: [rbac.authorization.k8s.io]" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-removal") }}
rules:
  - { {{ $rbac }}, resources: [clusterroles], resourceNames: [breakfix, breakfix-removal], verbs: [get] }
  - { {{ $rbac }}, resources: [clusterroles], resourceNames: [breakfix-wind-down], verbs: [get, create, patch, delete] }
  - { {{ $rbac }}, resources: [clusterrolebindings], resourceNames: [breakfix-wind-down], verbs: [get, create, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "breakfix.homeMetadata" (list $ "breakfix-removal") }}
rules:
  - { {{ $rbac }}, resources: [roles], resourceNames: [breakfix, breakfix-removal], verbs: [get] }
  - { {{ $rbac }}, resources: [roles, rolebindings], resourceNames: [breakfix-wind-down], verbs: [get, create, patch] }
  - { apiGroups: [""], resources: [serviceaccounts], resourceNames: [breakfix-wind-down], verbs: [get, create, patch] }
  # To see that they are gone.
  - { {{ $rbac }}, resources: [rolebindings], resourceNames: [breakfix], verbs: [get] }
  - { apiGroups: [""], resources: [serviceaccounts], resourceNames: [breakfix], verbs: [get] }
{{- range $kind, $metadata := dict "ClusterRole" "breakfix.metadata" "Role" "breakfix.homeMetadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include $metadata (list $ "breakfix-removal") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: breakfix-removal }
subjects:
  - { kind: ServiceAccount, name: breakfix, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
