# A claim that nothing mounts, for a storage class that does not exist. Kubernetes keeps warning of it.
manifests:
  - kind: PersistentVolumeClaim
    metadata: { name: exports }
    spec: { storageClassName: cold-storage, accessModes: [ReadWriteOnce], resources: { requests: { storage: 64Mi } } }
