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
