apiVersion: breakfix.dev/v1alpha1
kind: Scenario
metadata:
  name: descriptors-used-up
spec:
  difficulty: medium
  split: test
  tags: [network]
  description: A partner's slow connections take all of the proxy's few file descriptors.
  background: >-
    Each open connection costs a descriptor, whether or not it ever sends a request. A limit that was ample for years is
    reached with no traffic to show for it, and a restart helps for a second.
  objective: >-
    The shop has not answered since a new partner went live, though it gets no more requests than before.
  maxSteps: 30
  variables:
    files: [48, 64, 80]
  app:
    builtin: orders
    parts: []
    patches:
      - kind: Deployment
        name: ${web}
        patch: { spec: { template: { spec: { containers: [{ name: main, command: [sh, -c, "ulimit -n $MAX_FILES && exec start-nginx"], env: [{ name: MAX_FILES, value: "${files}" }] }] } } } }
  faults:
    - do: create
      manifest:
        kind: StatefulSet
        metadata: { name: third-party-partner }
        spec:
          selector: { matchLabels: { app: third-party-partner } }
          template:
            metadata: { labels: { app: third-party-partner } }
            spec:
              terminationGracePeriodSeconds: 1
              containers:
                - name: main
                  image: ${appsImage}
                  command:
                    - python3
                    - -c
                    - |
                      import contextlib, socket, threading, time
                      def keep_open():
                          while True:
                              with contextlib.suppress(OSError), socket.create_connection(("${web}", 80), 1) as line:
                                  line.settimeout(None)
                                  line.sendall(b"GET /credit/1 HTTP/1.1\r\n")
                                  line.recv(1)
                              time.sleep(1)
                      for _ in range(100):
                          threading.Thread(target=keep_open).start()
  symptom: { requestsFail: true }
  causes:
    - { object: "Deployment/${web}", cause: connection-pool }
  repair:
    - { action_type: logs, pod_name: "deployment/${web}", shows: [Too many open files] }
    - action_type: patch
      resource_type: deployment
      name: ${web}
      patch: { spec: { template: { spec: { containers: [{ name: main, env: [{ name: MAX_FILES, value: "1024" }] }] } } } }
  traps:
    - name: restarting the proxy
      outcome: unresolved
      repair:
        - { action_type: rollout_restart, deployment: "${web}" }
