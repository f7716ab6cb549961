# frontend -> api -> store. A record that is PUT through the frontend ends up in the store's volume.
name: shop
# A scenario with `stableNames` gets the first of each when a reset names it.
names:
  frontend: [frontend, web, edge, gateway, portal, storefront]
  api: [api, backend, orders, catalog, checkout, basket]
  store: [store, db, ledger, records, journal, inventory]
  settings: [settings, app-config, runtime, endpoints-config]
  credentials: [store-credentials, db-auth, access, shop-secret]
passwords: [store]
servers:
  - name: ${frontend}
    replicas: 2
    image: ${image}
    schedulingStrategy:
      resource: 20m<cpu<1,48Mi<memory<128Mi
    # Old pods go at once. Otherwise a bad release would only stall, with the old pods still serving.
    deploymentStrategy: &replace-at-once
      type: RollingUpdate
      rollingUpdate: { maxUnavailable: 100%, maxSurge: 100% }
    mainContainer:
      args: [sample-app, frontend]
      env:
        RELEASE: { value: 1.4.2 }
        CACHE_SIZE: { value: 40Mi }
        LOG_LEVEL: &log-level
          valueFrom: { configMapKeyRef: { name: "${settings}", key: log-level } }
        UPSTREAM_URL:
          valueFrom: { configMapKeyRef: { name: "${settings}", key: api-url } }
        UPSTREAM_TIMEOUT: { value: 1800ms }
      ports: &ports
        - { name: http, containerPort: 8080 }
      readinessProbe: &readiness
        handler: { path: /ready, port: 8080 }
        periodSeconds: 1
        timeoutSeconds: 2
      livenessProbe: &liveness
        handler: { path: /live, port: 8080 }
        initialDelaySeconds: 10
        periodSeconds: 10
        timeoutSeconds: 5
    services: &services
      - ports:
          - { name: http, port: 80, targetPort: 8080 }
    configMaps:
      - name: ${settings}
        data:
          log-level: info
          api-url: http://${api}
          store-url: http://${store}

  - name: ${api}
    replicas: 2
    image: ${image}
    schedulingStrategy:
      resource: 20m<cpu<1,48Mi<memory<128Mi
    deploymentStrategy: *replace-at-once
    mainContainer:
      args: [sample-app, api]
      env:
        RELEASE: { value: 1.4.2 }
        CACHE_SIZE: { value: 40Mi }
        LOG_LEVEL: *log-level
        UPSTREAM_URL:
          valueFrom: { configMapKeyRef: { name: "${settings}", key: store-url } }
        UPSTREAM_TIMEOUT: { value: 1500ms }
        MAX_RATE: { value: 25 }
        STORE_PASSWORD: &password
          valueFrom: { secretKeyRef: { name: "${credentials}", key: password } }
      ports: *ports
      readinessProbe: *readiness
      livenessProbe: *liveness
    services: *services
    scaler: {}

  - name: ${store}
    workloadType: StatefulSet
    replicas: 1
    image: ${image}
    schedulingStrategy:
      resource: 20m<cpu<1,32Mi<memory<128Mi
    mainContainer:
      args: [sample-app, store]
      env:
        RELEASE: { value: 1.4.2 }
        LOG_LEVEL: *log-level
        DATA_DIR: { value: /data }
        PEERS: { value: "${store}-headless:8080" }
        STORE_PASSWORD: *password
      ports: *ports
      readinessProbe: *readiness
      livenessProbe: *liveness
    volumeClaims:
      - { name: data, size: 64Mi, path: /data }
    services: *services
    scaler:
      hooks:
        preScale: &hook { service: "${store}", path: /hooks/scale, timeout: 2m }
        postScale: *hook
    secrets:
      # Guards nothing but this sample's own records.
      - name: ${credentials}
        stringData: { password: &sample-password "sample-only-${passwords.store}" }

traffic:
  write: { service: "${frontend}", port: 80, path: /records }
  read: { workload: "${store}", port: 8080, path: /local }
  seed: { service: "${store}", path: /records, bearer: *sample-password }
  sample:
    - { service: "${api}", port: 80, path: /stats }
    - { service: "${store}", port: 80, path: /stats }
