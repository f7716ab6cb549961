# A custom resource does not record its author, so the author's own rights are checked when it is written.
{{ include "breakfix.policy" (list $ "breakfix-faults") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [breakfix.dev], apiVersions: ["*"], operations: [CREATE], resources: [faults] }
  variables:
    - name: target
      expression: object.spec.target
    - name: targetNamespace
      expression: "variables.target.kind == 'Node' ? '' : variables.target.?namespace.orValue(request.namespace)"
  validations:
    - message: only a Fault in {{ .Release.Namespace }} may name a node or another namespace
      expression: request.namespace == variables.targetNamespace || request.namespace == '{{ .Release.Namespace }}'
    - message: the author of a Fault must be allowed to patch its target
      reason: Forbidden
      expression: >-
        authorizer.group(variables.target.kind in ['Deployment', 'StatefulSet'] ? 'apps' : '')
          .resource(variables.target.kind.lowerAscii() + 's').namespace(variables.targetNamespace)
          .name(variables.target.name).check('patch').allowed()
---
{{ include "breakfix.policy" (list $ "breakfix-scenarios") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [breakfix.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [scenarios] }
  validations:
    # One expression can afford no more than two checks.
    {{- range list (list "" "namespaces" "create") (list "apps" "deployments" "create") (list "" "nodes" "patch") }}
    - message: the author of a Scenario must be allowed to {{ last . }} {{ index . 1 }} anywhere
      reason: Forbidden
      expression: authorizer.group('{{ first . }}').resource('{{ index . 1 }}').check('{{ last . }}').allowed()
    {{- end }}
---
# Holds the server to the namespaces that it may change, whatever its own code does.
{{ include "breakfix.policy" (list $ "breakfix-server") }}
  matchConstraints:
    resourceRules:
      - apiGroups: ["", apps, rbac.authorization.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*"]
    excludeResourceRules:
      - { apiGroups: [""], apiVersions: ["*"], operations: ["*"], resources: [nodes] }
  matchConditions:
    - name: the-server
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:breakfix'
  variables:
    - name: subject
      expression: "object == null ? oldObject : object"
    - name: labels
      expression: >-
        request.resource.resource == 'namespaces' ? variables.subject.metadata.?labels.orValue({}) :
        namespaceObject == null ? {} : dyn(namespaceObject).metadata.?labels.orValue({})
  validations:
    - message: breakfix changes only its episodes' namespaces, and existing objects where breakfix.dev/enabled=true
      reason: Forbidden
      expression: >-
        variables.labels[?'breakfix.dev/episode'].orValue('') == 'true' ||
        (variables.labels[?'breakfix.dev/enabled'].orValue('') == 'true' && request.operation == 'UPDATE') ||
        (request.resource.resource == 'clusterrolebindings' && request.name.startsWith('breakfix-ep-')) ||
        (request.resource.resource == 'serviceaccounts' && request.namespace == '{{ .Release.Namespace }}') ||
        (request.resource.resource == 'pods' && request.namespace == 'breakfix-helpers')
