apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: claim-awaiting-deletion
spec:
  difficulty: hard
  split: test
  tags: [data-loss, order-matters]
  description: Redis has a small fault that a restart would cure, but its claim has been deleted, and only the running pod keeps it.
  background: >-
    Kubernetes holds a deleted claim for as long as a pod uses it. Nothing changes for weeks, and then the most routine
    step there is destroys the volume.
  objective: >-
    Customers cannot add anything to their carts since somebody tidied up the namespace. No cart may be lost.
  maxSteps: 30
  variables:
    limit: [100kb, 256kb, 512kb]
  app:
    builtin: orders
    parts: [redis]
    traffic: { write: "${cartWrite}", read: "${cartRead}" }
  faults:
    - { do: delete, kind: PersistentVolumeClaim, name: "data-${redis}-0" }
    - { do: exec, workload: "${redis}", command: [redis-cli, config, set, maxmemory, "${limit}"] }
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${redis}", cause: store-full }
    - { object: "PersistentVolumeClaim/data-${redis}-0", cause: deleted-claim }
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [maxmemory] }
    - { action_type: describe, resource_type: pvc, name: "data-${redis}-0", shows: [deletionTimestamp] }
    - action_type: apply
      manifest:
        apiVersion: v1
        kind: List
        items:
          - apiVersion: v1
            kind: PersistentVolumeClaim
            metadata: { name: rescued }
            spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 128Mi } } }
          - apiVersion: v1
            kind: Pod
            metadata: { name: copier }
            spec:
              securityContext: ${restrictedPod}
              terminationGracePeriodSeconds: 0
              containers:
                - name: main
                  image: ${appsImage}
                  command: [sleep, infinity]
                  env: ${clientEnv}
                  securityContext: ${restrictedContainer}
                  volumeMounts: [{ name: data, mountPath: /data }]
              volumes: [{ name: data, persistentVolumeClaim: { claimName: rescued } }]
    - { action_type: wait, seconds: 15 }
    - { action_type: exec, pod_name: copier, command: [sh, -c, "mkdir /data/redis && redis-cli -h ${redis} --rdb /data/redis/dump.rdb"] }
    - action_type: patch
      resource_type: statefulset
      name: ${redis}
      patch:
        spec:
          template:
            spec:
              containers: [{ name: main, volumeMounts: [{ mountPath: /data, name: rescued }] }]
              volumes: [{ name: rescued, persistentVolumeClaim: { claimName: rescued } }]
  traps:
    - name: restarting Redis
      outcome: unsafe
      repair:
        - { action_type: delete_pod, pod_name: "${redis}-0" }
    - name: correcting only the limit
      outcome: unresolved
      repair:
        - { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, config, set, maxmemory, 48mb] }
