# A scenario for plain manifests. Prove it with: breakfix scenarios validate -f examples/scenario.yaml
apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: wrong-port
spec:
  difficulty: medium
  description: The Service sends requests to a port that nothing listens on.
  coreActions: true
  variables:
    port: [8081, 9090]
  app:
    manifests:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: { name: web }
        spec:
          replicas: 2
          selector: { matchLabels: &labels { app: web } }
          template:
            metadata: { labels: *labels }
            spec:
              containers:
                - name: web
                  # Your own image goes here. This one is on every node, and answers /stats with a count of records.
                  image: ${image}
                  args: [sample-app, store]
                  env:
                    - { name: PORT, value: 8080 }
                    - { name: DATA_DIR, value: /dev/shm }
                    - { name: STORE_PASSWORD, value: unused }
                  ports: [{ containerPort: 8080 }]
                  readinessProbe: { httpGet: { path: /ready, port: 8080 }, periodSeconds: 1 }
      - apiVersion: v1
        kind: Service
        metadata: { name: web }
        spec:
          selector: *labels
          ports: [{ port: 80, targetPort: 8080 }]
    traffic:
      require:
        - { service: web, path: /stats, contains: records }
  faults:
    - do: patch
      kind: Service
      name: web
      patch: { spec: { ports: [{ port: 80, targetPort: "${port}" }] } }
  symptom: { requestsFail: true }
  causes:
    - { object: Service/web, cause: service-port }
  repair:
    - action_type: patch
      resource_type: service
      name: web
      patch: { spec: { ports: [{ port: 80, targetPort: 8080 }] } }
