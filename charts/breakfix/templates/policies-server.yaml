# Holds the server to the namespaces that it may change, whatever its own code does.
{{ include "breakfix.policy" (list $ "breakfix-server") }}
  matchConstraints:
    resourceRules:
      - apiGroups: ["", apps, rbac.authorization.k8s.io, apiregistration.k8s.io, autoscaling.stackable.tech]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*", "*/scale"]
    excludeResourceRules:
      # Nodes have a policy of their own.
      - { apiGroups: ["", events.k8s.io], apiVersions: ["*"], operations: ["*"], resources: [nodes, events] }
  matchConditions:
    - name: the-server
      expression: {{ include "breakfix.isServer" $ }}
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
        (variables.labels[?'breakfix.dev/enabled'].orValue('') == 'true' && (request.operation == 'UPDATE' ||
          (request.resource.resource == 'pods' && request.operation == 'DELETE') ||
          (request.resource.resource == 'rolebindings' &&
            variables.subject.roleRef.name in ['breakfix-episode-guest', 'breakfix-remediation']))) ||
        (request.resource.resource == 'clusterrolebindings' && request.name.startsWith('breakfix-ep-')) ||
        (request.resource.resource == 'serviceaccounts' && request.namespace == '{{ .Release.Namespace }}') ||
        {{- include "breakfix.isOwnObject" $ | nindent 8 }} ||
        (request.resource.resource == 'pods' && request.namespace == 'breakfix-helpers')
