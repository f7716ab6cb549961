# The same for every episode, so that they tell of symptoms and never of a scenario.
groups:
  - name: apps
    rules:
      - alert: HighErrorRate
        expr: >-
          sum by (namespace, app) (rate(http_requests_total{status=~"5.."}[15s]))
          / sum by (namespace, app) (rate(http_requests_total[15s])) > 0.05
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.app }} fails {{ $value | humanizePercentage }} of its requests" }
      - alert: SlowRequests
        expr: histogram_quantile(0.95, sum by (namespace, app, le) (rate(http_request_duration_seconds_bucket[15s]))) > 1
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.app }} takes over a second for one request in twenty" }
      - alert: QueueBacklog
        expr: queue_backlog > 20
        labels: { severity: warning }
        annotations: { summary: "{{ $value }} jobs wait for {{ $labels.app }}" }
      - alert: TargetDown
        expr: up == 0
        for: 15s
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.pod }} gives no metrics" }
