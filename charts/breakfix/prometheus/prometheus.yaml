global: { scrape_interval: 3s, scrape_timeout: 2s, evaluation_interval: 3s }
rule_files: [alerts.yaml]
scrape_configs:
  # honor_labels stays off, so that no pod can give its series another namespace.
  - job_name: pods
    kubernetes_sd_configs: [{ role: pod }]
    sample_limit: 2000
    body_size_limit: 1MB
    follow_redirects: false
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape, __meta_kubernetes_pod_phase]
        regex: true;Running
      - source_labels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
        regex: (.+);([0-9]+)
        replacement: $1:$2
        target_label: __address__
      - { source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_path], regex: (.+), target_label: __metrics_path__ }
      - { source_labels: [__meta_kubernetes_namespace], target_label: namespace }
      - { source_labels: [__meta_kubernetes_pod_name], target_label: pod }
      - { source_labels: [__meta_kubernetes_pod_label_app], target_label: app }
