# Takes orders from the queue, and has the provider charge each of them once.
needs: [redis, payments]
manifests:
  - kind: Deployment
    metadata: { name: "${worker}" }
    spec:
      selector: { matchLabels: { app: "${worker}" } }
      template:
        metadata:
          labels: { app: "${worker}" }
          annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
        spec:
          containers:
            - name: main
              image: ${appsImage}
              command: [orders, worker]
              envFrom: [{ configMapRef: { name: "${settings}" } }]
              env:
                - { name: PGAPPNAME, value: "${worker}" }
                - { name: PGPASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: orders-password } } }
                - { name: REDIS_PASSWORD, valueFrom: { secretKeyRef: { name: "${credentials}", key: redis-password } } }
                - { name: PAYMENTS_KEY, valueFrom: { secretKeyRef: { name: "${credentials}", key: payments-key } } }
              readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 3 }
              resources: { requests: { cpu: 20m, memory: 48Mi }, limits: { memory: 192Mi } }
effects:
  - workload: third-party-payments
    port: 8080
    path: /charges/{key}
    headers: { Authorization: "Bearer ${passwords.payments}" }
