# A mailer that sends its queue in batches, so the alert QueueBacklog comes and goes.
manifests:
  - kind: Deployment
    metadata: { name: third-party-mailer }
    spec:
      selector: { matchLabels: { app: third-party-mailer } }
      template:
        metadata:
          labels: { app: third-party-mailer }
          annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: main
              image: ${appsImage}
              command:
                - python3
                - -c
                - |
                  import time, prometheus_client as metrics
                  backlog = metrics.Gauge("queue_backlog", "Mails that wait for the next batch.")
                  metrics.start_http_server(8080)
                  while True:
                      for _ in range(20):
                          backlog.inc(3)
                          time.sleep(1)
                      backlog.set(0)
              resources: { requests: { cpu: 5m, memory: 24Mi }, limits: { memory: 64Mi } }
