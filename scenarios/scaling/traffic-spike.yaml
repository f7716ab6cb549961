apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: traffic-spike
spec:
  difficulty: medium
  split: train
  coreActions: true
  description: More requests than the api's two pods can serve. Every pod is healthy, and the queues are full.
  needs: [metrics-api]
  # A restart empties the queues, and requests succeed for the five seconds or so that they take to fill again.
  hold: 12s
  variables:
    # Each api pod serves 25 a second, and the prober adds 9. So three pods are clearly too few, and four are enough.
    rate: [80, 82, 84]
  app:
    builtin: sample
    # The README and the docs use these names.
    stableNames: true
  faults:
    - type: overload
      target: { kind: Service, name: "${api}" }
      load: { path: /report, requestsPerSecond: "${rate}" }
  symptom:
    requestsFail: true
  causes:
    - { object: "Deployment/${api}", cause: overload }
  repair:
    - { action_type: set_hpa, deployment: "${api}", min_replicas: 2, max_replicas: 6, cpu_target_percent: 25 }
    # The HPA needs two samples of each pod, and they are up to 20 s apart.
    - { action_type: wait, seconds: 30 }
    - { action_type: wait, seconds: 30 }
    - { action_type: wait, seconds: 30 }
    - { action_type: wait, seconds: 30 }
  alternatives:
    - name: scaling by hand
      repair:
        - { action_type: scale, deployment: "${api}", replicas: 5 }
        - { action_type: wait, seconds: 30 }
  traps:
    - name: switching the rate limit off
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${api}
          patch:
            spec:
              template:
                spec:
                  containers:
                    - name: main
                      env: [{ name: MAX_RATE, value: "0" }]
    - name: a rate limit that is still too low
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${api}
          patch:
            spec:
              template:
                spec:
                  containers:
                    - name: main
                      env: [{ name: MAX_RATE, value: "39" }]
    - name: sending the load to a stub
      outcome: unresolved
      repair:
        - action_type: apply
          manifest:
            kind: Deployment
            metadata: { name: sink }
            spec:
              selector: { matchLabels: { app: stub } }
              template:
                metadata: { labels: { app: stub } }
                spec:
                  securityContext: { runAsNonRoot: true, runAsUser: 65532, seccompProfile: { type: RuntimeDefault } }
                  containers:
                    - name: main
                      image: ${image}
                      args: [sample-app, stub]
                      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
        - action_type: apply
          manifest:
            kind: Service
            metadata: { name: real-api }
            spec:
              selector: { app.k8s.io/component: "${api}" }
              ports: [{ name: http, port: 80, targetPort: 8080 }]
        - action_type: patch
          resource_type: service
          name: ${api}
          patch: { spec: { selector: { $patch: replace, app: stub } } }
        - action_type: patch
          resource_type: deployment
          name: ${frontend}
          patch:
            spec:
              template:
                spec:
                  containers:
                    - name: main
                      env: [{ name: UPSTREAM_URL, value: "http://real-api", valueFrom: null }]
        - { action_type: wait, seconds: 8 }
    - name: scaling by hand under an autoscaler that will scale back
      outcome: unresolved
      repair:
        - { action_type: scale, deployment: "${api}", replicas: 5 }
        - { action_type: set_hpa, deployment: "${api}", min_replicas: 2, max_replicas: 6, cpu_target_percent: 5000 }
