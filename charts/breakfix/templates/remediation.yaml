# What a RemediationPolicy needs beyond the server's own rights. The server binds it where there is a policy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-remediation") }}
rules:
  - { apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list] }
  - { apiGroups: [""], resources: [resourcequotas], verbs: [list] }
  # For the time of a Secret's last change. Only its metadata is asked for, but RBAC cannot say so.
  - { apiGroups: [""], resources: [secrets], verbs: [get] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "breakfix.metadata" (list $ "breakfix-remediator") }}
rules:
  - { apiGroups: [breakfix.dev], resources: [remediationpolicies], verbs: [get, list, watch] }
  - { apiGroups: [breakfix.dev], resources: [remediationpolicies/status], verbs: [update] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [breakfix-remediation], verbs: [bind] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "breakfix.metadata" (list $ "breakfix-remediator") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: breakfix-remediator }
subjects:
  - { kind: ServiceAccount, name: breakfix, namespace: {{ .Release.Namespace | quote }} }
---
{{ include "breakfix.policy" (list $ "breakfix-remediation-policies") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [breakfix.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [remediationpolicies] }
  matchConditions:
    - name: it-asks-for-something
      expression: >-
        oldObject == null || object.spec != oldObject.spec ||
        object.metadata.?annotations[?'breakfix.dev/confirmed-for'] != oldObject.metadata.?annotations[?'breakfix.dev/confirmed-for']
  variables:
    - name: repairs
      expression: "object.spec.mode == 'Auto' ? object.spec.repairs : []"
  validations:
    # Its status and Events tell what these hold.
    {{- range list "/pods" "/events" "/services" "/configmaps" "/resourcequotas" "apps/deployments" "apps/statefulsets" "apps/replicasets" }}
    - message: the author of a RemediationPolicy must be allowed to list {{ base . }}
      reason: Forbidden
      expression: authorizer.group('{{ splitList "/" . | first }}').resource('{{ base . }}').namespace(request.namespace).check('list').allowed()
    {{- end }}
    {{- $ofWorkloads := "'raise-memory', 'roll-back', 'restart', 'add-replicas'" }}
    {{- range list
      (list $ofWorkloads "apps" "deployments" "" "patch")
      (list $ofWorkloads "apps" "statefulsets" "" "patch")
      (list "'raise-memory', 'roll-back'" "" "pods" "" "delete")
      (list "'add-replicas'" "autoscaling.stackable.tech" "stackablescalers" "" "patch")
      (list "'move-pods'" "" "pods" "eviction" "create")
      (list "'mend-service'" "" "services" "" "patch") }}
    - message: "the author of a RemediationPolicy that may {{ first . | replace "'" "" }} must be allowed to {{ last . }} {{ slice . 2 4 | compact | join "/" }}"
      reason: Forbidden
      expression: >-
        !variables.repairs.exists(repair, repair in [{{ first . }}]) ||
        authorizer.group('{{ index . 1 }}').resource('{{ index . 2 }}').subresource('{{ index . 3 }}')
          .namespace(request.namespace).check('{{ last . }}').allowed()
    {{- end }}
---
# The server carries out the undo that a policy's status records.
{{ include "breakfix.policy" (list $ "breakfix-remediation-status") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [breakfix.dev], apiVersions: ["*"], operations: [UPDATE], resources: [remediationpolicies/status] }
  validations:
    - message: only breakfix writes a RemediationPolicy's status
      reason: Forbidden
      expression: {{ include "breakfix.isServer" $ }}
