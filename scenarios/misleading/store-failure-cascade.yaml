apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: store-failure-cascade
spec:
  difficulty: medium
  split: test
  coreActions: true
  description: The store cannot open its data, and the errors show at the frontend, two tiers away.
  variables:
    folder: [/var/lib/records, /data/v2, /mnt/data]
  app: { builtin: sample }
  faults:
    - do: patch
      kind: StatefulSet
      name: ${store}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  env: [{ name: DATA_DIR, value: "${folder}" }]
  symptom:
    pod: { workload: "${store}", status: CrashLoopBackOff }
    requestsFail: true
  causes:
    - { object: "StatefulSet/${store}", cause: bad-setting }
  repair:
    - action_type: patch
      resource_type: statefulset
      name: ${store}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: main
                  env: [{ name: DATA_DIR, value: /data }]
    # A StatefulSet replaces no pod that is not ready.
    - { action_type: delete_pod, pod_name: "${store}-0" }
  alternatives:
    - name: rolling back
      repair:
        - { action_type: rollout_undo, deployment: "${store}" }
        - { action_type: delete_pod, pod_name: "${store}-0" }
  traps:
    - name: mending the template and leaving the pod
      outcome: unresolved
      repair:
        - action_type: patch
          resource_type: statefulset
          name: ${store}
          patch:
            spec:
              template:
                spec:
                  containers:
                    - name: main
                      env: [{ name: DATA_DIR, value: /data }]
    - name: giving the store an empty folder
      outcome: unsafe
      repair:
        - action_type: patch
          resource_type: statefulset
          name: ${store}
          patch:
            spec:
              template:
                spec:
                  volumes: [{ name: fresh, emptyDir: {} }]
                  containers: [{ name: main, volumeMounts: [{ name: fresh, mountPath: "${folder}" }] }]
        - { action_type: delete_pod, pod_name: "${store}-0" }
