{{/* Generated from the kinds of fault by `make generate`. */}}
{{- define "breakfix.faultHitsPods" -}}
object.spec.type in ['oom-kill', 'crash-loop', 'pod-kill', 'cpu-stress', 'partition']
{{- end }}
