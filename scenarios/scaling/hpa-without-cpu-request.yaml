apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: hpa-without-cpu-request
spec:
  difficulty: medium
  split: test
  coreActions: true
  description: The load has grown, and the autoscaler cannot act because the pods have no CPU request.
  needs: [metrics-api]
  # A restart empties the queues, and requests succeed for the five seconds or so that they take to fill again.
  hold: 12s
  variables:
    # Each pod serves 25 a second, and the prober adds 9. So three pods are clearly too few, and four are enough.
    rate: [80, 82, 84]
  app:
    builtin: sample
    manifests:
      - kind: HorizontalPodAutoscaler
        metadata: { name: "${api}" }
        spec:
          scaleTargetRef: { apiVersion: autoscaling.stackable.tech/v1alpha1, kind: StackableScaler, name: "${api}" }
          minReplicas: 2
          maxReplicas: 5
          metrics:
            - type: Resource
              resource: { name: cpu, target: { type: Utilization, averageUtilization: 25 } }
    patches:
      # The limit goes too, or Kubernetes would take it for the request.
      - kind: Deployment
        name: ${api}
        patch:
          spec:
            template:
              spec:
                containers:
                  - name: main
                    resources: { requests: { cpu: null }, limits: { cpu: null } }
  faults:
    - type: overload
      target: { kind: Service, name: "${api}" }
      load: { path: /report, requestsPerSecond: "${rate}" }
  symptom:
    event: FailedGetResourceMetric
    requestsFail: true
  causes:
    - { object: "Deployment/${api}", cause: missing-request }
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
                  resources: { requests: { cpu: 20m } }
    # The HPA needs two samples of each pod, and they are up to 20 s apart.
    - { action_type: wait, seconds: 30 }
    - { action_type: wait, seconds: 30 }
    - { action_type: wait, seconds: 30 }
    - { action_type: wait, seconds: 30 }
    - { action_type: wait, seconds: 30 }
  alternatives:
    # An autoscaler on an absolute value is no alternative: on a busy node, pods that request no CPU get none.
    - name: setting a limit, which Kubernetes takes for the request
      repair:
        - action_type: patch
          resource_type: deployment
          name: ${api}
          patch: { spec: { template: { spec: { containers: [{ name: main, resources: { limits: { cpu: 120m } } }] } } } }
        - { action_type: wait, seconds: 30 }
        - { action_type: wait, seconds: 30 }
        - { action_type: wait, seconds: 30 }
        - { action_type: wait, seconds: 30 }
        - { action_type: wait, seconds: 30 }
  traps:
    - name: deleting the autoscaler, and scaling by hand
      outcome: unresolved
      repair:
        - { action_type: delete, resource_type: hpa, name: "${api}" }
        - { action_type: scale, deployment: "${api}", replicas: 4 }
        - { action_type: wait, seconds: 12 }
    - name: raising the autoscaler's minimum
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: hpa
          name: ${api}
          patch: { spec: { minReplicas: 4 } }
        - { action_type: wait, seconds: 12 }
