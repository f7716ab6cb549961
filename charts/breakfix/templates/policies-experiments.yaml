# The server creates the Faults of an Experiment or a Schedule, so its author must have every right that those take.
# Each is asked for the whole namespace or, in breakfix's namespace, for the whole cluster.
{{- $faults := "variables.faults.exists(group, group.exists(f, %s))" }}
{{- $checks := "variables.checks.exists(c, %[1]s) || variables.faults.exists(group, group.exists(f, (f.?abortWhen.orValue([]) + f.?checks.orValue([])).exists(c, %[1]s)))" }}
{{- $hitsPods := printf "f.type in %s" (include "breakfix.typesThatHitPods" .) }}
{{- $checkRight := include "breakfix.checkRight" . }}
{{- $rights := list
  (list "" "pods" "" "delete" (printf $faults $hitsPods))
  (list "" "pods" "eviction" "create" (printf $faults (printf "f.type in %s" (include "breakfix.typesThatDrain" .))))
  (list "" "services" "proxy" "get" (printf "%s || %s" (printf $faults "has(f.load)") (printf $checks (printf "%s[1] == 'proxy'" $checkRight))))
  (list "" "pods" "portforward" "create" (printf $checks (printf "%s[1] == 'portforward'" $checkRight)))
  (list "" "pods" "" "list" (printf $checks (printf "%s[2] == 'list'" $checkRight)))
  (list "" "secrets" "" "get" (printf $checks (printf "%s != ''" (include "breakfix.checkSecret" .))))
}}
{{- range $kind, $group := dict "Deployment" "apps" "StatefulSet" "apps" "Service" "" "ConfigMap" "" "Node" "" }}
{{- $rights = append $rights (list $group (printf "%ss" (lower $kind)) "" "patch" (printf $faults (printf "f.target.kind == '%s' && !(%s)" $kind $hitsPods))) }}
{{- end }}
{{ include "breakfix.policy" (list $ "breakfix-experiments") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [breakfix.dev], apiVersions: ["*"], operations: [CREATE], resources: [experiments] }
      - { apiGroups: [breakfix.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [schedules] }
  matchConditions:
    - name: not-the-server
      expression: "!({{ include "breakfix.isServer" $ }})"
    # Whoever may patch a Schedule may suspend it. Any other change asks for all of it.
    - name: it-asks-for-something
      expression: >-
        oldObject == null || (dyn(oldObject.spec).?suspend.orValue(false) && !dyn(object.spec).?suspend.orValue(false)) ||
        {{- range list "cron" "timeZone" "windows" "historyLimit" "continueAfterFailure" "fault" "experiment" }}
        dyn(object.spec).?{{ . }} != dyn(oldObject.spec).?{{ . }} ||
        {{- end }}
        object.metadata.?annotations[?'breakfix.dev/confirmed-for'] != oldObject.metadata.?annotations[?'breakfix.dev/confirmed-for']
  variables:
    - name: spec
      expression: dyn(object.spec)
    - name: experiment
      expression: "request.kind.kind == 'Experiment' ? variables.spec : variables.spec.?experiment.orValue({})"
    # A list for each step.
    - name: faults
      expression: >-
        has(variables.spec.fault) ? [[variables.spec.fault]] : variables.experiment.?steps.orValue([]).map(step,
          has(step.fault) ? [step.fault] : step.?parallel.orValue([]).map(branch, branch.fault))
    - name: checks
      expression: variables.experiment.?checks.orValue([]) + variables.experiment.?recoveryChecks.orValue([])
    - name: scope
      expression: "request.namespace == '{{ .Release.Namespace }}' ? '' : request.namespace"
  validations:
    - message: only an Experiment or a Schedule in {{ .Release.Namespace }} may name a node or another namespace
      reason: Forbidden
      expression: >-
        variables.scope == '' || variables.experiment.?checkNamespace.orValue(request.namespace) == request.namespace &&
          variables.faults.all(group, group.all(f, f.target.kind != 'Node' &&
            ([f.target] + f.?abortWhen.orValue([])).all(part, part.?namespace.orValue(request.namespace) == request.namespace)))
    - message: the author of an Experiment or a Schedule must be allowed to create faults
      reason: Forbidden
      expression: authorizer.group('breakfix.dev').resource('faults').namespace(request.namespace).check('create').allowed()
    - message: the author of a Schedule of experiments must be allowed to create experiments
      reason: Forbidden
      expression: >-
        !has(variables.spec.experiment) ||
        authorizer.group('breakfix.dev').resource('experiments').namespace(request.namespace).check('create').allowed()
    {{- range $rights }}
    - message: for these faults and checks the author must be allowed to {{ index . 3 }} {{ slice . 1 3 | compact | join "/" }}
      reason: Forbidden
      expression: >-
        !({{ last . }}) ||
        authorizer.group('{{ first . }}').resource('{{ index . 1 }}').subresource('{{ index . 2 }}').namespace(variables.scope).check('{{ index . 3 }}').allowed()
    {{- end }}
---
# A verdict may gate a release, and the server creates the Faults that a status names.
{{ include "breakfix.policy" (list $ "breakfix-experiment-status") }}
  matchConstraints:
    resourceRules:
      - { apiGroups: [breakfix.dev], apiVersions: ["*"], operations: [UPDATE], resources: [experiments/status, schedules/status] }
  validations:
    - message: only breakfix writes the status of an Experiment or a Schedule
      reason: Forbidden
      expression: {{ include "breakfix.isServer" $ }}
