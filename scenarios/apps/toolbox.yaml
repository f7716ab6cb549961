# What `app.toolbox` adds. It is not graded, and holds no credentials.
kind: StatefulSet
metadata: { name: toolbox }
spec:
  selector: { matchLabels: { app: toolbox } }
  template:
    metadata: { labels: { app: toolbox } }
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: ${appsImage}
          # A shell as process 1 collects the programs that were left behind.
          command: [bash, -c, "trap exit TERM; sleep infinity & wait"]
          workingDir: /home/app
          env: [{ name: PROMETHEUS_URL, value: "${prometheusUrl}" }]
          resources: { requests: { cpu: 5m, memory: 8Mi }, limits: { cpu: 500m, memory: 128Mi } }
