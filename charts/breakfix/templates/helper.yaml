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
---
# A helper reports in its own pod's annotations. Another's image would give it another node.
{{ include "breakfix.policy" (list $ "breakfix-helpers") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods] }
  matchConditions:
    - name: a-helper
      expression: request.userInfo.username.startsWith('system:serviceaccount:breakfix-helpers:')
  validations:
    - message: a helper may only annotate its own pod
      reason: Forbidden
      expression: >-
        request.name in request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]) &&
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers
{{- end }}
