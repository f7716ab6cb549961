{{/* Names are fixed, not derived from the release: a cluster has one breakfix. */}}

{{- define "breakfix.labels" -}}
app.kubernetes.io/name: breakfix
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "breakfix.serverSelector" -}}
app.kubernetes.io/name: breakfix
app.kubernetes.io/component: server
{{- end }}

{{- define "breakfix.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "breakfix.prometheusUrl" -}}
{{ (.Values.prometheus).url | default ((.Values.apps).onDemand | default false | ternary (printf "http://breakfix-prometheus.%s.svc:9090" .Release.Namespace) "") }}
{{- end }}

{{/* Metadata for a cluster-scoped object. Takes (list $ NAME). */}}
{{- define "breakfix.metadata" -}}
metadata:
  name: {{ index . 1 }}
  labels: {{- include "breakfix.labels" (first .) | nindent 4 }}
{{- end }}

{{/* The same, in the release's namespace. */}}
{{- define "breakfix.homeMetadata" -}}
{{ include "breakfix.metadata" . }}
  namespace: {{ (first .).Release.Namespace }}
{{- end }}

{{/* Binds a role to the ServiceAccount of the same name. Takes (list $ NAME ROLE_KIND). */}}
{{- define "breakfix.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ last . }}Binding
{{ include (eq (last .) "Role" | ternary "breakfix.homeMetadata" "breakfix.metadata") . }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ last . }}, name: {{ index . 1 }} }
subjects:
  - { kind: ServiceAccount, name: {{ index . 1 }}, namespace: {{ (first .).Release.Namespace | quote }} }
{{- end }}

{{/* Opens a fail-closed admission policy, and binds it. Takes (list $ NAME); the policy's spec follows. */}}
{{- define "breakfix.policy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "breakfix.metadata" . }}
spec:
  policyName: {{ index . 1 }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "breakfix.metadata" . }}
spec:
  failurePolicy: Fail
{{- end }}

{{/* In a policy: only for a write that creates the resource, changes its spec or confirms it. */}}
{{- define "breakfix.ifItAsksForSomething" -}}
matchConditions:
  - name: it-asks-for-something
    expression: >-
      oldObject == null || object.spec != oldObject.spec ||
      object.metadata.?annotations[?'breakfix.dev/confirmed-for'] != oldObject.metadata.?annotations[?'breakfix.dev/confirmed-for']
{{- end }}

{{- define "breakfix.isEpisodeAccount" -}}
request.userInfo.username.startsWith('system:serviceaccount:{{ .Release.Namespace }}:ep-')
{{- end }}

{{/* Under its own account, or under the one that it makes to wind down with. */}}
{{- define "breakfix.isServer" -}}
{{- $system := printf "system:serviceaccount:%s" .Release.Namespace -}}
(request.userInfo.username in ['{{ $system }}:breakfix', '{{ $system }}:breakfix-wind-down'])
{{- end }}

{{/* Not empty if hooks are rendered. Only a Helm that talks to a cluster gets an answer from `lookup`. */}}
{{- define "breakfix.hasHooks" -}}
{{ if eq .Values.hooks "auto" }}{{ if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}{{ else if eq .Values.hooks "always" }}true{{ end }}
{{- end }}

{{/* What every pod of the chart has in its spec. */}}
{{- define "breakfix.pod" -}}
enableServiceLinks: false
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  {{- if not .Values.omitPodIds }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{/* The same for every container. */}}
{{- define "breakfix.container" -}}
image: {{ include "breakfix.image" . | quote }}
env:
  - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
  - { name: POD_NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
  - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
  {{- /* glibc would otherwise keep freed memory apart for each thread. */}}
  - { name: MALLOC_ARENA_MAX, value: "2" }
  {{- with .Values.logLevel }}
  - { name: RUST_LOG, value: {{ quote . }} }
  {{- end }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* In the policy breakfix-server: the write is to a part of the installation that the server keeps itself. */}}
{{- define "breakfix.isOwnObject" -}}
(request.resource.resource == 'deployments' && request.?subResource.orValue('') == 'scale' && request.name == 'breakfix' &&
  request.namespace == '{{ .Release.Namespace }}') ||
(request.?namespace.orValue('') == '{{ .Release.Namespace }}' && request.operation != 'DELETE' && (
  (request.resource.resource == 'configmaps' && request.name == 'breakfix-ca') ||
  (request.resource.resource == 'secrets' && request.name == 'breakfix-certificates' && dyn(object).type == 'Opaque'))) ||
(request.name == 'breakfix-wind-down' && ({{ include "breakfix.isWindDownObject" . }})) ||
(request.resource.resource == 'apiservices' && request.name == 'v1beta1.metrics.k8s.io')
{{- end }}

{{/*
The write is to the wind-down account or to one of its roles and bindings. A role has no label, by which another role
could aggregate it. Kubernetes itself refuses a rule that the server does not hold.
*/}}
{{- define "breakfix.isWindDownObject" -}}
{{- $system := .Release.Namespace -}}
request.operation == 'DELETE' ? request.resource.resource == 'clusterroles' :
request.?namespace.orValue('') in ['', '{{ $system }}'] && (
  request.resource.resource == 'serviceaccounts' ||
  (request.resource.resource in ['clusterroles', 'roles'] &&
    !has(object.metadata.labels) && !has(dyn(object).aggregationRule) &&
    dyn(object).rules.all(rule, rule.verbs.all(verb, verb in ['get', 'list', 'watch', 'update', 'patch', 'delete'] ||
      (verb == 'create' && rule.resources == ['events'])))) ||
  (request.resource.resource in ['clusterrolebindings', 'rolebindings'] &&
    dyn(object).roleRef.name == 'breakfix-wind-down' && dyn(object).roleRef.kind + 'Binding' == request.kind.kind &&
    dyn(object).subjects.all(subject,
      subject.kind == 'ServiceAccount' && subject.name == 'breakfix-wind-down' && subject.namespace == '{{ $system }}')))
{{- end }}

{{/* In CEL: the right that the check `c` takes, as [resource, subresource, verb]. Only a GET is sure to change nothing. */}}
{{- define "breakfix.checkRight" -}}
(has(c.sql) || has(c.redis) || c.?http.?method.orValue('GET') != 'GET' ? ['pods', 'portforward', 'create'] : has(c.http) || has(c.tcp) || c.?prometheus.?service.hasValue() ? ['services', 'proxy', 'get'] : ['pods', '', 'list'])
{{- end }}

{{/* In CEL: the name of the Secret that the check `c` reads, or an empty text. */}}
{{- define "breakfix.checkSecret" -}}
c.?sql.?passwordSecret.?name.or(c.?redis.?passwordSecret.?name).orValue('')
{{- end }}
