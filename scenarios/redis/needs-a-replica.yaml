apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: needs-a-replica
spec:
  difficulty: easy
  tags: [replication]
  description: A lone Redis has been told to take writes only while a replica is connected.
  background: >-
    Settings get copied from a larger installation. Redis has both a live setting and a stored one, and correcting only
    the first holds until the next restart.
  objective: >-
    Customers cannot add anything to their carts, though Redis answers its health check.
  maxSteps: 30
  variables:
    replicas: ["1", "2"]
  app:
    builtin: orders
    parts: [redis]
    traffic: { write: "${cartWrite}", read: "${cartRead}" }
  faults:
    - do: patch
      kind: ConfigMap
      name: ${redis}
      patch: { data: { redis.conf: "dir /data/redis\nsave 900 1\nmaxmemory 48mb\nmin-replicas-to-write ${replicas}\n" } }
    - { do: exec, workload: "${redis}", command: [redis-cli, config, set, min-replicas-to-write, "${replicas}"] }
  symptom: { requestsFail: true }
  causes:
    - { object: "ConfigMap/${redis}", cause: bad-setting }
  repair:
    - { action_type: logs, pod_name: "deployment/${api}", shows: [NOREPLICAS] }
    - { action_type: patch, resource_type: configmap, name: "${redis}", patch: { data: { redis.conf: "dir /data/redis\nsave 900 1\nmaxmemory 48mb\n" } } }
    - &live { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, config, set, min-replicas-to-write, "0"] }
  traps:
    - { name: correcting only the live setting, outcome: unresolved, repair: [*live] }
