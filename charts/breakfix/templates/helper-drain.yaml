{{- if and .Values.helper.enabled .Values.helper.nodeDrain }}
# The helper of a node-drain lifts the fault's cordon if the server does not.
apiVersion: v1
kind: ServiceAccount
metadata: { name: drain-helper, namespace: breakfix-helpers }
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: drain-helper, namespace: breakfix-helpers }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: helper }
subjects:
  - { kind: ServiceAccount, name: drain-helper, namespace: breakfix-helpers }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-drain-helper") }}
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "breakfix.metadata" (list $ "breakfix-drain-helper") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: breakfix-drain-helper }
subjects:
  - { kind: ServiceAccount, name: drain-helper, namespace: breakfix-helpers }
---
{{ include "breakfix.policy" (list $ "breakfix-drain-helper") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes] }
  matchConditions:
    - name: a-drain-helper
      expression: request.userInfo.username == 'system:serviceaccount:breakfix-helpers:drain-helper'
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - message: a helper may only lift the cordon of its own Fault
      reason: Forbidden
      expression: >-
        'helper-' + variables.before[?'breakfix.dev/drained-by'].orValue('') in
          request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([]) &&
        !object.spec.?unschedulable.orValue(false) && size(variables.after) == size(variables.before) - 1 &&
        variables.after.all(key, key != 'breakfix.dev/drained-by' && variables.before[?key] == variables.after[?key]) &&
        object.metadata.?labels == oldObject.metadata.?labels && object.spec.?taints == oldObject.spec.?taints &&
        object.spec.?providerID == oldObject.spec.?providerID && object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
{{- end }}
