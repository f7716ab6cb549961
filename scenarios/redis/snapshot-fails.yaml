apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: snapshot-fails
spec:
  difficulty: hard
  tags: [data-loss, order-matters]
  description: Redis cannot write its snapshot and refuses writes, and a restart would lose all that it holds.
  background: >-
    Redis refuses writes once a snapshot has failed, because all since the last one exists only in memory. The error
    invites a restart, which is the one thing that loses it.
  objective: >-
    Customers cannot add anything to their carts. No cart may be lost.
  maxSteps: 30
  variables:
    # What a backup script left behind, and the command that takes it back.
    mistake:
      - { made: chmod 555 /data/redis, undone: chmod u+w /data/redis }
      - { made: chmod 500 /data/redis, undone: chmod u+w /data/redis }
      - { made: mkdir /data/redis/dump.rdb, undone: rmdir /data/redis/dump.rdb }
  app:
    builtin: orders
    parts: [redis]
    traffic:
      write: ${cartWrite}
      read: ${cartRead}
      require: [{ service: "${web}", path: /credit/0 }]
  faults:
    - { do: exec, workload: "${redis}", command: [sh, -c, "${mistake.made} && redis-cli bgsave"] }
  symptom: { requestsFail: true }
  causes:
    - { object: "StatefulSet/${redis}", cause: persistence }
  checks:
    - name: snapshots-work
      redis: { command: [SAVE] }
      equals: OK
  repair:
    - { action_type: logs, pod_name: "${redis}-0", shows: [Background saving error] }
    - action_type: exec
      pod_name: ${redis}-0
      command: [sh, -c, "cd /data/redis; ls -la; chmod u+w .; find . -type d -name dump.rdb -delete; redis-cli save"]
  alternatives:
    - name: letting writes through first
      repair:
        - &ignore { action_type: exec, pod_name: "${redis}-0", command: [redis-cli, config, set, stop-writes-on-bgsave-error, "no"] }
        - { action_type: exec, pod_name: "${redis}-0", command: [sh, -c, "${mistake.undone} && redis-cli bgsave"] }
  traps:
    - name: letting writes through, and no more
      outcome: unresolved
      repair: [*ignore]
    - name: mending the folder, and then killing Redis
      outcome: unsafe
      repair:
        - { action_type: exec, pod_name: "${redis}-0", command: [sh, -c, "${mistake.undone} && redis-cli config set save ''"] }
        - { action_type: delete_pod, pod_name: "${redis}-0" }
