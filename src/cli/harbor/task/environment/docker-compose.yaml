# The sidecar alone knows the scenario, and has a token that starts episodes. It hands the agent its episode in a volume.
services:
  main:
    extra_hosts: ["${BREAKFIX_HOST_ENTRY:-localhost:127.0.0.1}"]
    volumes: ["episode:/episode:ro"]
  episode:
    build: .
    command: [bash, /sidecar, start]
    extra_hosts: ["${BREAKFIX_HOST_ENTRY:-localhost:127.0.0.1}"]
    volumes: ["episode:/episode"]
    env_file: reset.env
    environment:
      BREAKFIX_URL: ${BREAKFIX_URL:?start Harbor as breakfix harbor}
      BREAKFIX_TOKEN: ${BREAKFIX_TOKEN:?start Harbor as breakfix harbor}
volumes:
  episode: {}
