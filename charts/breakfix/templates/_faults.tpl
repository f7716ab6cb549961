{{/* Generated from the kinds of fault by `make generate`. */}}
{{- define "breakfix.typesThatHitPods" -}}
['oom-kill', 'crash-loop', 'pod-kill', 'cpu-stress', 'partition', 'latency', 'packet-loss', 'bandwidth', 'dns', 'http', 'disk-fill', 'slow-disk', 'memory-stress', 'freeze']
{{- end }}
{{- define "breakfix.typesThatDrain" -}}
['node-drain']
{{- end }}
