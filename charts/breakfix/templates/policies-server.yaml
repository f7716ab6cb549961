# Holds the server to the namespaces that it may change and the rights that it may give, whatever its own code does.
{{ include "breakfix.policy" (list $ "breakfix-server") }}
  matchConstraints:
    resourceRules:
      - apiGroups: ["", apps, rbac.authorization.k8s.io, apiregistration.k8s.io, autoscaling.stackable.tech]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*", "*/scale", serviceaccounts/token]
    excludeResourceRules:
      # Nodes have a policy of their own.
      - { apiGroups: ["", events.k8s.io], apiVersions: ["*"], operations: ["*"], resources: [nodes, events] }
  matchConditions:
    - name: the-server
      expression: {{ include "breakfix.isServer" $ | quote }}
  variables:
    - name: subject
      expression: "object == null ? oldObject : object"
    - name: resource
      expression: request.resource.resource
    - name: labels
      expression: >-
        variables.resource == 'namespaces' ? variables.subject.metadata.?labels.orValue({}) :
        namespaceObject == null ? {} : dyn(namespaceObject).metadata.?labels.orValue({})
    - name: inEpisode
      expression: variables.labels[?'breakfix.dev/episode'].orValue('') == 'true'
    - name: inEnabled
      expression: variables.labels[?'breakfix.dev/enabled'].orValue('') == 'true'
    - name: changesExisting
      expression: request.operation == 'UPDATE' || (variables.resource == 'pods' && request.operation == 'DELETE')
    - name: role
      expression: variables.subject.roleRef.kind + '/' + variables.subject.roleRef.name
    # An episode's accounts as `ep` and `deployer`, the server's as `server`, and any other subject as `other`.
    - name: holders
      expression: >-
        variables.subject.?subjects.orValue([]).map(subject,
          subject.kind != 'ServiceAccount' || subject.?namespace.orValue('') != '{{ .Release.Namespace }}' ? 'other' :
          subject.name == 'breakfix' ? 'server' : subject.name.startsWith('ep-') ? 'ep' :
          subject.name.startsWith('deployer-ep-') ? 'deployer' : 'other')
    # Whom each role may be bound to.
    - name: teamRoles
      expression: >-
        {'ClusterRole/breakfix-episode-guest': ['ep', 'deployer'], 'ClusterRole/breakfix-undo': ['server', 'deployer'],
          'ClusterRole/breakfix-remediation': ['server']}
    - name: episodeRoles
      expression: >-
        {'ClusterRole/breakfix-episode': ['ep'], 'ClusterRole/breakfix-episode-deployer': ['server'],
          'ClusterRole/breakfix-undo': ['server']}
    - name: isTeamBinding
      expression: >-
        variables.resource == 'rolebindings' && variables.holders.all(holder,
          variables.role.matches('^Role/breakfix-ep-.*-scope$') ? holder == 'ep' :
          holder in variables.teamRoles[?variables.role].orValue([])) && size(variables.holders) > 0
    - name: isScope
      expression: >-
        variables.resource == 'roles' && request.name.matches('^breakfix-ep-.*-scope$') &&
        variables.subject.?rules.orValue([]).all(rule, rule.?apiGroups.orValue([]) == ['scope.breakfix.dev'])
    # A scenario may bind its own roles to its app's accounts.
    - name: isEpisodeBinding
      expression: >-
        variables.subject.?subjects.orValue([]).all(subject,
          subject.kind == 'ServiceAccount' && subject.?namespace.orValue('') in ['', request.namespace]) ||
        variables.holders.all(holder, holder in variables.episodeRoles[?variables.role].orValue([]))
    - name: isNodeBinding
      expression: >-
        variables.resource == 'clusterrolebindings' && request.name.startsWith('breakfix-ep-') &&
        variables.role in ['ClusterRole/breakfix-episode-node-reader', 'ClusterRole/breakfix-episode-node-writer'] &&
        variables.holders.all(holder, holder == 'ep')
    - name: isOwnObject
      expression: >-
        {{- include "breakfix.isOwnObject" $ | nindent 8 }}
  validations:
    - message: breakfix changes only its episodes' namespaces, and existing objects where breakfix.dev/enabled=true
      reason: Forbidden
      expression: >-
        variables.inEpisode ||
        (variables.changesExisting && has(request.namespace) && (variables.inEnabled ||
          authorizer.group('breakfix.dev').resource('faults').namespace(request.namespace).check('undo').allowed())) ||
        ((variables.inEnabled || request.operation == 'DELETE') && (variables.isTeamBinding || variables.isScope)) ||
        variables.isNodeBinding ||
        (variables.resource == 'serviceaccounts' && request.namespace == '{{ .Release.Namespace }}' &&
          (request.name.matches('^(deployer-)?ep-') || (request.name == 'breakfix' &&
            request.?subResource.orValue('') == 'token' && object.spec.audiences == ['breakfix-node-provider']))) ||
        (variables.resource == 'pods' && request.namespace == 'breakfix-helpers') ||
        variables.isOwnObject
    - message: in an episode's namespace breakfix gives rights only to the episode's accounts and to the app's
      reason: Forbidden
      expression: >-
        !variables.inEpisode || variables.resource != 'rolebindings' || request.operation == 'DELETE' ||
        variables.isEpisodeBinding
    - message: an episode's namespace is named ep-…, and enforces the Pod Security level restricted
      reason: Forbidden
      expression: >-
        variables.resource != 'namespaces' || request.operation != 'CREATE' || !variables.inEpisode ||
        (request.name.startsWith('ep-') && variables.labels[?'pod-security.kubernetes.io/enforce'].orValue('') == 'restricted')
---
# A team's namespace may have no Pod Security, and the right to patch a workload there must not lead to its node.
{{ include "breakfix.policy" (list $ "breakfix-host-access") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, statefulsets] }
  matchConditions:
    - name: the-server-a-deployer-or-the-operator-account
      expression: >-
        {{ include "breakfix.isServer" $ }} ||
        request.userInfo.username.startsWith('system:serviceaccount:{{ .Release.Namespace }}:deployer-ep-') ||
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:breakfix-operator'
  variables:
    {{- range $side := list "object" "oldObject" }}
    - name: {{ $side }}Spec
      expression: dyn({{ $side }}).spec.template.spec
    - name: {{ $side }}IsConfined
      expression: >-
        {{- include "breakfix.hasNoHostAccess" (printf "variables.%sSpec" $side) }}
    {{- end }}
  validations:
    # Nor take it away, since the undo would then have to give it.
    - message: breakfix neither gives a workload privileges or the use of its host, nor takes all of them away
      reason: Forbidden
      expression: variables.objectIsConfined == variables.oldObjectIsConfined
