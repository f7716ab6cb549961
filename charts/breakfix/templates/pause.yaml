# `breakfix pause` adds the key pausedBy, which an upgrade leaves as it is.
apiVersion: v1
kind: ConfigMap
{{ include "breakfix.homeMetadata" (list $ "breakfix-pause") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "breakfix.homeMetadata" (list $ "breakfix-pauser") }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [breakfix-pause], verbs: [get, patch] }
{{- if .Values.operatorAccount.mayPause }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "breakfix.homeMetadata" (list $ "breakfix-operator-account-pauser") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: breakfix-pauser }
subjects:
  - { kind: ServiceAccount, name: breakfix-operator, namespace: {{ .Release.Namespace | quote }} }
{{- end }}
---
{{ include "breakfix.policy" (list $ "breakfix-pause") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps], resourceNames: [breakfix-pause] }
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ .Release.Namespace | quote }} }
  validations:
    - message: pausedBy takes only its writer's own name
      reason: Forbidden
      expression: >-
        object.?data[?'pausedBy'].orValue(request.userInfo.username) == request.userInfo.username ||
        object.?data[?'pausedBy'] == oldObject.?data[?'pausedBy']
    - message: the switch must stay one that can be changed
      reason: Forbidden
      expression: "!object.?immutable.orValue(false)"
