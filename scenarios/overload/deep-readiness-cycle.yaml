apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: deep-readiness-cycle
spec:
  difficulty: medium
  split: test
  tags: [probes]
  description: The proxy is ready only if the API answers, and the API starts only once the proxy is ready.
  background: >-
    Each of the two checks is sensible, and each was rolled out while the other service was up. The cycle shows only
    when both lose their pods at once, and then no restart helps.
  objective: >-
    The shop has not come back after a short power cut.
  maxSteps: 30
  coreActions: true
  variables:
    account: [0, 4, 9]
  app: { builtin: orders, parts: [] }
  faults:
    - do: patch
      kind: Deployment
      name: ${web}
      patch: { spec: { replicas: 0, revisionHistoryLimit: 0, template: { spec: { containers: [{ name: main, readinessProbe: { httpGet: { path: "/credit/${account}" } } }] } } } }
    - do: patch
      kind: Deployment
      name: ${api}
      patch:
        spec:
          replicas: 0
          revisionHistoryLimit: 0
          template:
            spec:
              terminationGracePeriodSeconds: 1
              initContainers:
                - name: await-edge
                  image: ${appsImage}
                  command: [sh, -c, "until curl -sSf -m 1 ${web}/healthz; do sleep 1; done"]
                  securityContext: ${restrictedContainer}
    - { do: await, until: { down: "${web}", requestsFail: true } }
    - { do: await, until: { down: "${api}" } }
    - { do: patch, kind: Deployment, name: "${web}", patch: { spec: { replicas: 1 } } }
    - { do: patch, kind: Deployment, name: "${api}", patch: { spec: { replicas: 1 } } }
  symptom: { down: "${api}", event: "statuscode: 50", requestsFail: true }
  causes:
    - { object: "Deployment/${web}", cause: readiness-probe }
  repair:
    - { action_type: describe, resource_type: deployment, name: "${api}", shows: [await-edge] }
    - { action_type: describe, resource_type: deployment, name: "${web}", shows: [/credit/] }
    - action_type: patch
      resource_type: deployment
      name: ${web}
      patch: { spec: { template: { spec: { containers: [{ name: main, readinessProbe: { httpGet: { path: /healthz } } }] } } } }
  alternatives:
    - name: starting the API without waiting
      repair:
        - { action_type: patch, resource_type: deployment, name: "${api}", patch: { spec: { template: { spec: { initContainers: null } } } } }
  traps:
    - name: restarting the proxy
      outcome: unresolved
      repair:
        - { action_type: rollout_restart, deployment: "${web}" }
