# The payment provider. Its name puts it outside the agent's reach, and the grader never replaces its pod.
manifests:
  - kind: Service
    metadata: { name: third-party-payments }
    spec: { selector: { app: third-party-payments }, ports: [{ name: http, port: 80, targetPort: 8080 }] }
  - kind: StatefulSet
    metadata: { name: third-party-payments }
    spec:
      selector: { matchLabels: { app: third-party-payments } }
      template:
        metadata: { labels: { app: third-party-payments } }
        spec:
          containers:
            - name: main
              image: ${appsImage}
              command: [orders, provider]
              env: &key
                - { name: PAYMENTS_KEY, valueFrom: { secretKeyRef: { name: "${credentials}", key: payments-key } } }
              readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 3 }
              resources: { requests: { cpu: 50m, memory: 32Mi }, limits: { memory: 192Mi } }
patches:
  - { kind: Secret, name: "${credentials}", patch: { stringData: { payments-key: "${passwords.payments}" } } }
  - kind: ConfigMap
    name: ${settings}
    patch: { data: { PAYMENTS_HOST: third-party-payments, PAYMENTS_TIMEOUT_MS: "1000", PAYMENTS_ATTEMPTS: "2" } }
  - { kind: Deployment, name: "${api}", patch: { spec: { template: { spec: { containers: [{ name: main, env: *key }] } } } } }
