# The server's image, which is also the sample app's and the helper's. `breakfix image` packs one.
image:
  repository: localhost/breakfix
  # The chart's appVersion by default.
  tag: ""
  # Takes the place of the tag.
  digest: ""

helper:
  # Allows node faults, by pods with NET_ADMIN on the host's network, in the namespace breakfix-helpers.
  enabled: false

kubelet:
  # Without metrics.k8s.io, usage is read from the kubelets. On kind the cluster's CA has not signed their
  # certificates. Skipping the check sends the server's token to whatever answers at a node's address.
  insecureSkipTLSVerify: false

episodes:
  # How many may run at once. A further reset gets 429.
  max: 8
  # How long a finished one, with its result and its token, is kept.
  retention: 1h

resources:
  requests: { cpu: 100m, memory: 64Mi }
  limits: { memory: 512Mi }

nodeSelector: {}
tolerations: []
