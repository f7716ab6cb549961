{{/* Takes the variable that holds a pod's spec. */}}
{{- define "breakfix.hasNoHostAccess" }}
        !{{ . }}.?hostNetwork.orValue(false) && !{{ . }}.?hostPID.orValue(false) &&
        !{{ . }}.?hostIPC.orValue(false) && {{ . }}.?volumes.orValue([]).all(v, !has(v.hostPath)) &&
        ({{ . }}.?containers.orValue([]) + {{ . }}.?initContainers.orValue([])).all(c,
          !c.?securityContext.?privileged.orValue(false) &&
          !c.?securityContext.?allowPrivilegeEscalation.orValue(false) &&
          c.?securityContext.?capabilities.?add.orValue([]).all(name, name == 'NET_BIND_SERVICE') &&
          c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
{{- end }}
# Pod Security refuses a privileged pod, but only warns of a template for one. This refuses both.
{{ include "breakfix.policy" (list $ "breakfix-episode-pods") }}
  matchConstraints:
    namespaceSelector: { matchLabels: { breakfix.dev/episode: "true" } }
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods] }
      - { apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, replicasets] }
      - { apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs] }
  variables:
    - name: holder
      expression: "request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate : dyn(object)"
    - name: pod
      expression: "request.kind.kind == 'Pod' ? dyn(object) : variables.holder.spec.template"
    - name: spec
      expression: variables.pod.spec
  validations:
    - message: an episode's pods may not be privileged, add capabilities, or use the host's namespaces, ports or files
      expression: >-
        {{- include "breakfix.hasNoHostAccess" "variables.spec" }}
    - message: an episode's pods may not name their node, or tolerate the control plane
      expression: >-
        (variables.spec.?nodeName.orValue('') == '' || (request.kind.kind == 'Pod' && request.operation == 'UPDATE')) &&
        variables.spec.?tolerations.orValue([]).all(t,
          !(t.?key.orValue('') in ['', 'node-role.kubernetes.io/control-plane', 'node-role.kubernetes.io/master']))
    # A cluster's default class is filled in on a pod before this runs, and the controllers' pods must pass with it.
    - message: an episode may not choose a priority class, which could evict other pods
      expression: >-
        variables.spec.?priorityClassName.orValue('') == '' || (request.kind.kind == 'Pod' &&
          (request.operation == 'UPDATE' || !{{ include "breakfix.isEpisodeAccount" $ }}))
    - message: an episode's pods must be able to go, so templates take no finalizers and at most 120 s to stop
      expression: >-
        variables.spec.?terminationGracePeriodSeconds.orValue(0) <= 120 &&
        (request.kind.kind == 'Pod' || !variables.pod.?metadata.?finalizers.hasValue()) &&
        !dyn(object).spec.?jobTemplate.?metadata.?finalizers.hasValue() &&
        dyn(object).spec.?volumeClaimTemplates.orValue([]).all(claim, !claim.?metadata.?finalizers.hasValue())
---
# The quota bounds the pods, but not what Kubernetes' own controllers set aside for a count in the billions.
{{ include "breakfix.policy" (list $ "breakfix-episode-replicas") }}
  matchConstraints:
    namespaceSelector: { matchLabels: { breakfix.dev/episode: "true" } }
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, replicasets, deployments/scale, statefulsets/scale]
  validations:
    - message: an episode's workloads may want at most 65535 replicas
      expression: object.?spec.?replicas.orValue(0) <= 65535
---
{{ include "breakfix.policy" (list $ "breakfix-episode-services") }}
  matchConstraints:
    namespaceSelector: { matchLabels: { breakfix.dev/episode: "true" } }
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services] }
  validations:
    - message: an episode's Services must be of type ClusterIP, with no external IPs
      expression: object.spec.?type.orValue('ClusterIP') == 'ClusterIP' && object.spec.?externalIPs.orValue([]).size() == 0
---
{{ include "breakfix.policy" (list $ "breakfix-episode-accounts") }}
  matchConstraints:
    namespaceSelector: { matchLabels: { breakfix.dev/episode: "true" } }
    resourceRules:
      - { apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: ["*"], scope: Namespaced }
  matchConditions:
    # An agent can give its rights to an account of the namespace, and act as that.
    - name: an-episodes-account-or-one-in-its-namespace
      expression: >-
        {{ include "breakfix.isEpisodeAccount" $ }} ||
        request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':')
  variables:
    - name: finalizers
      expression: "oldObject == null ? [] : oldObject.metadata.?finalizers.orValue([])"
  validations:
    - message: the quota named guard may not be changed
      expression: request.resource.resource != 'resourcequotas' || request.name != 'guard'
    - message: the NetworkPolicy named guard may not be changed
      expression: request.resource.resource != 'networkpolicies' || request.name != 'guard'
    # Policies add up, so any further rule would open what guard has closed.
    - message: an episode's NetworkPolicies may allow egress only to the namespace's own pods, and to port 53
      expression: >-
        request.resource.resource != 'networkpolicies' || object == null || object.?spec.?egress.orValue([]).all(rule,
          (oldObject != null && rule in oldObject.?spec.?egress.orValue([])) ||
          (size(rule.?to.orValue([])) > 0 && rule.to.all(peer, !has(peer.ipBlock) && !has(peer.namespaceSelector))) ||
          (size(rule.?ports.orValue([])) > 0 && rule.ports.all(port, port.?port.orValue(0) == 53 && !has(port.endPort))))
    - message: the RoleBindings named agent and deployer may not be changed
      expression: request.resource.resource != 'rolebindings' || !(request.name in ['agent', 'deployer'])
    - message: an episode may bind roles only to the ServiceAccounts of its own namespace
      expression: >-
        request.resource.resource != 'rolebindings' || object == null || object.?subjects.orValue([]).all(subject,
          subject.kind == 'ServiceAccount' && subject.?namespace.orValue('') in ['', request.namespace])
    - message: an episode may not add finalizers, which would keep its namespace from going
      expression: >-
        object == null || object.metadata.?finalizers.orValue([]).all(name,
          name in variables.finalizers ||
          (name == 'kubernetes.io/pvc-protection' && request.resource.resource == 'persistentvolumeclaims'))
    - message: an episode's claims may not name a volume, which could be someone else's
      expression: >-
        object == null || (request.resource.resource == 'persistentvolumeclaims' ?
          object.spec.?volumeName.orValue('') == (oldObject == null ? '' : oldObject.spec.?volumeName.orValue('')) :
          object.?spec.?volumeClaimTemplates.orValue([]).all(claim, !claim.?spec.?volumeName.hasValue()))
---
# What stands for another company's service is outside the agent's reach. An autoscaler could scale it for the agent.
{{ include "breakfix.policy" (list $ "breakfix-episode-third-parties") }}
  matchConstraints:
    namespaceSelector: { matchLabels: { breakfix.dev/episode: "true" } }
    resourceRules:
      - { apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE, CONNECT], resources: ["*/*"], scope: Namespaced }
  matchConditions:
    - name: a-third-party
      expression: request.?name.orValue('').startsWith('third-party-')
  validations:
    - message: an object named third-party-… belongs to another company, and takes only requests to its Service
      reason: Forbidden
      expression: >-
        request.?subResource.orValue('') != 'scale' && !{{ include "breakfix.isEpisodeAccount" $ }} &&
        !request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':')
---
{{ include "breakfix.policy" (list $ "breakfix-episode-nodes") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [nodes, nodes/status] }
  matchConditions:
    - name: an-episodes-account-or-the-server
      expression: >-
        {{ include "breakfix.isEpisodeAccount" $ }} ||
        {{ include "breakfix.isServer" $ }}
  variables:
    - name: nodes
      expression: "[object == null ? oldObject : object, oldObject]"
    - name: expendable
      expression: variables.nodes.map(node, node.metadata.?labels[?'breakfix.dev/expendable'].orValue(''))
    - name: heldBy
      expression: variables.nodes.map(node, node.metadata.?annotations[?'breakfix.dev/held-by'].orValue(''))
    - name: isDrained
      expression: >-
        variables.nodes.map(node, ['breakfix.dev/drained-by', 'breakfix.dev/cordoned-by'].exists(key, node.metadata.?annotations[?key].hasValue()))
    - name: newTaints
      expression: >-
        variables.nodes[0].spec.?taints.orValue([]).filter(taint, !(taint in oldObject.spec.?taints.orValue([])))
    - name: isServer
      expression: {{ include "breakfix.isServer" $ | quote }}
  validations:
    # The write that takes an episode's or a drain's mark off puts the node back, also if its label has been taken away.
    - message: only a worker labelled breakfix.dev/expendable=true may be changed, and it must stay one
      expression: >-
        variables.nodes.all(node, !node.metadata.?labels[?'node-role.kubernetes.io/control-plane'].hasValue()) &&
        variables.expendable[0] == variables.expendable[1] && (variables.expendable[0] == 'true' ||
          (variables.isServer && variables.heldBy[0] == '' && variables.heldBy[1] != '') ||
          (variables.isServer && variables.isDrained == [false, true]))
    - message: an episode may change only the nodes that its scenario names
      expression: >-
        variables.isServer || (variables.heldBy[1] != '' &&
          request.userInfo.username.split(':')[3] in [variables.heldBy[1], variables.heldBy[1] + '-steps'])
    - message: an episode may not cordon or taint the last Ready worker
      expression: >-
        variables.isServer || !oldObject.metadata.?annotations[?'breakfix.dev/last-ready-worker'].hasValue() ||
        (size(variables.newTaints) == 0 && !object.spec.?unschedulable.orValue(false))
    - message: an episode may not set or remove an autoscaler's taint
      expression: >-
        variables.isServer ||
        ['ToBeDeletedByClusterAutoscaler', 'DeletionCandidateOfClusterAutoscaler', 'karpenter.sh/disrupted'].all(key,
          object.spec.?taints.orValue([]).filter(t, t.key == key) == oldObject.spec.?taints.orValue([]).filter(t, t.key == key))
    - message: only a node's labels, taints and spec.unschedulable may be changed
      expression: >-
        variables.isServer ||
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.spec.?providerID == oldObject.spec.?providerID && object.spec.?podCIDRs == oldObject.spec.?podCIDRs
---
# Whoever chose a prepared episode's scenario and seed knows its answer, and must not pass it to another's reset.
{{ include "breakfix.policy" (list $ "breakfix-episode-prepared") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [breakfix.dev], apiVersions: ["*"], operations: [CREATE], resources: [episodes] }
  validations:
    - message: an episode may be prepared only for its own author
      reason: Forbidden
      expression: object.spec.?preparedFor.orValue(request.userInfo.username) == request.userInfo.username
