{{/* Whether the episode's Role, which the server writes, has this rule. Takes (list VERB RESOURCE NAME) as CEL. */}}
{{- define "breakfix.inScope" -}}
authorizer.group('scope.breakfix.dev').resource({{ index . 1 }}).namespace(request.namespace).name({{ last . }}).check('{{ first . }}').allowed()
{{- end }}

{{- define "breakfix.confinedAccounts" }}
  matchConditions:
    - name: an-episodes-account-with-a-scope
      expression: >-
        {{ include "breakfix.isEpisodeAccount" $ }} &&
        {{ include "breakfix.inScope" (list "use" "'scopes'" "'confined'") }}
{{- end }}

{{/* The names of the Secrets that a pod's spec refers to. Takes the variable that holds the spec. */}}
{{- define "breakfix.secretsOf" }}
        ([{{ . }}.?imagePullSecrets.orValue([]).map(s, s.?name.orValue(''))] +
          {{ . }}.?volumes.orValue([]).map(v, [v.?secret.?secretName.orValue('')] +
            v.?projected.?sources.orValue([]).map(s, s.?secret.?name.orValue(''))) +
          ({{ . }}.?containers.orValue([]) + {{ . }}.?initContainers.orValue([])).map(c,
            c.?env.orValue([]).map(e, e.?valueFrom.?secretKeyRef.?name.orValue('')) +
            c.?envFrom.orValue([]).map(e, e.?secretRef.?name.orValue(''))))
        .map(names, names.map(name, string(name)).join(' ')).join(' ').split(' ').filter(name, name != '')
{{- end }}
# In a team's own namespace, which has no guard quota and may have no Pod Security.
{{ include "breakfix.policy" (list $ "breakfix-episode-guests") }}
  matchConstraints:
    namespaceSelector: { matchExpressions: [{ key: breakfix.dev/episode, operator: DoesNotExist }] }
    resourceRules:
      - apiGroups: ["", apps, autoscaling, autoscaling.stackable.tech]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [services, configmaps, deployments, statefulsets, horizontalpodautoscalers, stackablescalers, "*/scale"]
  matchConditions:
    - name: an-episodes-account
      expression: {{ include "breakfix.isEpisodeAccount" $ }}
  variables:
    - name: new
      expression: dyn(object).?spec.orValue({})
    - name: old
      expression: "oldObject == null ? {} : dyn(oldObject).?spec.orValue({})"
    - name: spec
      expression: variables.new.?template.?spec.orValue({})
  validations:
    - message: the namespace is no longer labelled breakfix.dev/enabled=true
      expression: dyn(namespaceObject).metadata.?labels[?'breakfix.dev/enabled'].orValue('') == 'true'
    - message: an episode may not change a workload whose pods are privileged, add capabilities, or use the host
      expression: >-
        {{- include "breakfix.hasNoHostAccess" "variables.spec" }}
    - message: an episode may not change a workload's account, node name, tolerations or priority class
      expression: >-
        ['serviceAccountName', 'nodeName', 'tolerations', 'priorityClassName'].all(field,
          variables.spec[?field] == variables.old.?template.?spec[?field])
    - message: an episode may not change a Service's type or external addresses, or a scaler's target
      expression: "['type', 'externalIPs', 'externalName', 'targetRef'].all(field, variables.new[?field] == variables.old[?field])"
    - message: making a ConfigMap immutable could not be undone
      expression: oldObject == null || dyn(object).?immutable.orValue(false) == dyn(oldObject).?immutable.orValue(false)
    - message: a change to revisionHistoryLimit, ordinals or persistentVolumeClaimRetentionPolicy could not be undone
      expression: >-
        oldObject == null || ['revisionHistoryLimit', 'ordinals', 'persistentVolumeClaimRetentionPolicy'].all(field,
          variables.new[?field] == variables.old[?field])
    - message: an episode may not raise a count of replicas above 20
      expression: >-
        ['replicas', 'minReplicas', 'maxReplicas'].all(field,
          variables.new[?field].orValue(0) <= 20 || variables.new[?field].orValue(0) <= variables.old[?field].orValue(0))
    - message: an episode may not change finalizers or owners
      expression: >-
        ['finalizers', 'ownerReferences'].all(field, oldObject == null ? !dyn(object).metadata[?field].hasValue() :
          dyn(object).metadata[?field] == dyn(oldObject).metadata[?field])
---
# An episode changes only its workloads and what they use. Only then can its end put back all that it did.
{{ include "breakfix.policy" (list $ "breakfix-episode-scope") }}
  matchConstraints:
    namespaceSelector: { matchExpressions: [{ key: breakfix.dev/episode, operator: DoesNotExist }] }
    resourceRules:
      - apiGroups: ["", apps, autoscaling, autoscaling.stackable.tech]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [pods, pods/eviction, services, configmaps, deployments, statefulsets, horizontalpodautoscalers, stackablescalers, "*/scale"]
  {{- include "breakfix.confinedAccounts" $ }}
  variables:
    - name: resource
      expression: request.resource.resource
  validations:
    - message: in a team's namespace an episode writes by its steps, and with kubectl only if the scenario's app.allow has kubectl
      reason: Forbidden
      expression: >-
        variables.resource == 'pods' || request.userInfo.username.endsWith('-steps') ||
        {{ include "breakfix.inScope" (list "use" "'allowances'" "'kubectl'") }}
    - message: an episode may change only the scenario's workloads and what they use
      reason: Forbidden
      expression: >-
        variables.resource in ['pods', 'horizontalpodautoscalers'] ||
        {{ include "breakfix.inScope" (list "change" "variables.resource" "request.name") }}
    # An eviction shows only the pod's name: SET-ORDINAL, or DEPLOYMENT-HASH-SUFFIX.
    - message: an episode may delete only the pods of the scenario's workloads
      reason: Forbidden
      expression: >-
        variables.resource != 'pods' ||
        (request.name.matches('^.+-[0-9]+$') &&
          {{ include "breakfix.inScope" (list "change" "'statefulsets'" "request.name.substring(0, request.name.lastIndexOf('-'))") }}) ||
        (request.name.matches('^.+-[b-df-hj-np-tv-z0-9]+-[b-df-hj-np-tv-z0-9]{5}$') &&
          {{ include "breakfix.inScope" (list "change" "'deployments'" "request.name.substring(0, request.name.lastIndexOf('-', size(request.name) - 7))") }})
    {{- range list "object" "oldObject" }}
    - message: an episode may autoscale only the scenario's workloads
      reason: Forbidden
      expression: >-
        variables.resource != 'horizontalpodautoscalers' || {{ . }} == null ||
        {{ include "breakfix.inScope" (list "change" (printf "%s.spec.scaleTargetRef.kind.lowerAscii() + 's'" .) (printf "%s.spec.scaleTargetRef.name" .)) }}
    {{- end }}
---
# An episode's role reads logs, so whatever it can make a pod print, it can read.
{{ include "breakfix.policy" (list $ "breakfix-episode-secrets") }}
  matchConstraints:
    namespaceSelector: { matchExpressions: [{ key: breakfix.dev/episode, operator: DoesNotExist }] }
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, statefulsets] }
  matchConditions:
    - name: an-episodes-account
      expression: {{ include "breakfix.isEpisodeAccount" $ }}
  variables:
    {{- range $side := list (list "new" "object") (list "old" "oldObject") }}
    - name: {{ first $side }}
      expression: dyn({{ last $side }}).spec.template.spec
    - name: {{ first $side }}Containers
      expression: variables.{{ first $side }}.containers + variables.{{ first $side }}.?initContainers.orValue([])
    - name: {{ first $side }}Secrets
      expression: >-
        {{- include "breakfix.secretsOf" (print "variables." (first $side)) }}
    {{- end }}
    - name: added
      expression: variables.newSecrets.filter(name, !(name in variables.oldSecrets))
    # An account of its own may have a right to Secrets, and a CSI driver may mount some.
    - name: holdsSecrets
      expression: >-
        size(variables.newSecrets) > 0 || !(variables.new.?serviceAccountName.orValue('') in ['', 'default']) ||
        variables.new.?volumes.orValue([]).exists(v, has(v.csi))
    - name: runsTheSame
      expression: >-
        variables.new.?volumes.orValue([]).all(v, v in variables.old.?volumes.orValue([]) || has(v.emptyDir)) &&
        variables.newContainers.all(c, variables.oldContainers.exists(old, old.name == c.name &&
          ['image', 'command', 'args', 'workingDir', 'lifecycle', 'volumeMounts', 'terminationMessagePath'].all(field,
            c[?field] == old[?field]) &&
          ['livenessProbe', 'readinessProbe', 'startupProbe'].all(probe,
            !c[?probe].?exec.hasValue() || c[?probe].?exec == old[?probe].?exec) &&
          c.?envFrom.orValue([]).all(e, e in old.?envFrom.orValue([])) &&
          c.?env.orValue([]).all(e, e in old.?env.orValue([]) ||
            (!e.?valueFrom.?secretKeyRef.hasValue() && !e.?value.orValue('').contains('$(')))))
  validations:
    # A repair may bring back a reference that the fault took away. One expression can afford two checks at most.
    {{- range $place := until 4 }}
    - message: an episode may not give a workload a Secret that it did not have
      reason: Forbidden
      expression: >-
        size(variables.added) <= {{ $place }} ||
        {{ include "breakfix.inScope" (list "use" "'secrets'" (printf "request.resource.resource + '/' + request.name + '/' + variables.added[%d]" $place)) }}
    {{- end }}
    - message: an episode may not give a workload a Secret that it did not have
      reason: Forbidden
      expression: size(variables.added) <= 4 || variables.added.all(name, [0, 1, 2, 3].exists(i, variables.added[i] == name))
    - message: an episode may add only volumes of ConfigMaps, emptyDirs and the workload's own Secrets
      reason: Forbidden
      expression: >-
        variables.new.?volumes.orValue([]).all(v, v in variables.old.?volumes.orValue([]) ||
          has(v.configMap) || has(v.emptyDir) || has(v.downwardAPI) || has(v.secret) ||
          (has(v.projected) && v.projected.?sources.orValue([]).all(s, !has(s.serviceAccountToken))))
    - message: an episode may change what a workload with Secrets runs or mounts only if the scenario's app.allow has secret-holders
      reason: Forbidden
      expression: >-
        !variables.holdsSecrets || variables.runsTheSame ||
        {{ include "breakfix.inScope" (list "use" "'allowances'" "'secret-holders'") }}
