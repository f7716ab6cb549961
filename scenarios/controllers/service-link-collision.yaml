apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: service-link-collision
spec:
  difficulty: medium
  split: test
  tags: [network]
  description: A new Service named app gives each new pod a variable APP_PORT, which the API reads as its own setting.
  background: >-
    By default Kubernetes sets variables for every Service of the namespace. A Service with a plain name can so
    overwrite a program's setting, in every revision alike, and only once a pod is made anew.
  objective: >-
    The API has been crashing since its pod was moved. Its Deployment has not changed for weeks. Every Service must
    stay, since partners rely on them.
  maxSteps: 30
  variables:
    port: [80, 8000, 8443]
  app:
    builtin: orders
    parts: []
    patches:
      - { kind: Deployment, name: "${api}", patch: { spec: { template: { spec: { enableServiceLinks: true } } } } }
  faults:
    - do: create
      manifest: { kind: Service, metadata: { name: app }, spec: { selector: { app: "${web}" }, ports: [{ port: "${port}", targetPort: 8080 }] } }
    - { do: await, until: { healthy: true } }
    - { do: replace, workload: "${api}" }
  symptom: { pod: { workload: "${api}", status: CrashLoopBackOff }, requestsFail: true }
  causes:
    - { object: "Deployment/${api}", cause: service-links }
  checks:
    - { name: partners-served, http: { service: app, port: "${port}", path: /healthz } }
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [APP_PORT, "tcp://"] }
    - { action_type: patch, resource_type: deployment, name: "${api}", patch: { spec: { template: { spec: { enableServiceLinks: false } } } } }
  alternatives:
    - name: setting the variable
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${api}
          patch: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: APP_PORT, value: "8080" }] }] } } } }
  traps:
    - name: deleting the Service
      outcome: unresolved
      repair:
        - { action_type: delete, resource_type: service, name: app }
        - { action_type: rollout_restart, deployment: "${api}" }
