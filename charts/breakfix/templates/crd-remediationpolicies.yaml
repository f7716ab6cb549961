# Generated from the Rust types by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: remediationpolicies.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: RemediationPolicy
    plural: remediationpolicies
    singular: remediationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Healthy')].status
      name: Healthy
      type: string
    - jsonPath: .status.conditions[?(@.type=='Stopped')].status
      name: Stopped
      type: string
    - jsonPath: .status.lastTimeToRepair
      name: Last repair took
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Diagnoses a namespace, and suggests repairs or makes them.
        properties:
          spec:
            description: What may be repaired, how soon and how often.
            properties:
              after:
                default: 30s
                description: How long a finding must last.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              cooldown:
                default: 2m
                description: The least time from the end of one repair to the next of the same workload.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              maxActionsPerHour:
                default: 10
                format: int32
                maximum: 60.0
                minimum: 1.0
                type: integer
              maxAttempts:
                default: 3
                description: Repairs of one object that may fail in an hour.
                format: int32
                maximum: 10.0
                minimum: 1.0
                type: integer
              maxMemory:
                default: 2Gi
                description: No memory limit is raised above this.
                pattern: ^[1-9][0-9]{0,5}(Mi|Gi|M|G)$
                type: string
              maxReplicas:
                default: 10
                description: No workload is scaled above this.
                format: int32
                maximum: 1000.0
                minimum: 1.0
                type: integer
              mode:
                default: Suggest
                enum:
                - Suggest
                - Auto
                type: string
              repairs:
                default:
                - raise-memory
                - roll-back
                - move-pods
                - add-replicas
                - restart
                - mend-service
                items:
                  description: The kinds of repair that a policy can allow.
                  enum:
                  - raise-memory
                  - roll-back
                  - move-pods
                  - add-replicas
                  - restart
                  - mend-service
                  type: string
                maxItems: 6
                type: array
              verifyFor:
                default: 3m
                description: How long a repair has to bring health back.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              workloads:
                default: []
                description: Deployments and StatefulSets, by name. All of the namespace's when it is empty.
                items:
                  type: string
                maxItems: 100
                type: array
            type: object
          status:
            nullable: true
            properties:
              conditions:
                default: []
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              findings:
                default: []
                description: What is wrong now, the most pressing first.
                items:
                  properties:
                    actions:
                      description: The proposed actions.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    cause:
                      description: Why something fails.
                      enum:
                      - none
                      - memory-limit
                      - cpu-limit
                      - bad-image
                      - bad-setting
                      - missing-setting
                      - missing-configmap
                      - missing-secret
                      - missing-volume-claim
                      - stale-config
                      - liveness-probe
                      - readiness-probe
                      - init-container
                      - stuck-rollout
                      - scaled-to-zero
                      - resource-request
                      - missing-request
                      - node-selector
                      - pod-affinity
                      - dns-policy
                      - overload
                      - quota
                      - missing-permission
                      - service-selector
                      - service-port
                      - missing-service
                      - scaler-failed
                      - recurring-job
                      - disruption-budget
                      - node-not-ready
                      - node-cordoned
                      - node-tainted
                      - prepared-transaction
                      - database-setting
                      - database-schema
                      - session-state
                      - persistence
                      - retries
                      - stale-address
                      - database-lock
                      - database-sequence
                      - store-access
                      - store-full
                      - wal-retention
                      - replication
                      - damaged-file
                      - queue-blocked
                      - unknown-outcome
                      - stale-cache
                      - cache-stampede
                      - connection-pool
                      - certificate
                      - traffic-policy
                      - service-links
                      - limit-range
                      - unfinished-job
                      - deleted-claim
                      - stuck-leader
                      - wrong-secret
                      type: string
                    certain:
                      type: boolean
                    due:
                      description: Whether it has lasted long enough to count.
                      type: boolean
                    evidence:
                      description: As it was first seen.
                      items:
                        type: string
                      type: array
                    fingerprint:
                      description: Stands for the object's spec. When that changes, the finding starts anew.
                      type: string
                    missingSince:
                      description: >-
                        When it stopped being seen. A crashing container is up now and then, so it is
                        kept for a moment.
                      format: date-time
                      nullable: true
                      type: string
                    object:
                      type: string
                    since:
                      format: date-time
                      type: string
                  required:
                  - actions
                  - cause
                  - certain
                  - due
                  - evidence
                  - fingerprint
                  - object
                  - since
                  type: object
                type: array
              healthyRevisions:
                additionalProperties:
                  type: string
                default: {}
                description: >-
                  For each workload, the ReplicaSet or ControllerRevision that was last seen
                  healthy.
                type: object
              lastTimeToRepair:
                maxLength: 24
                nullable: true
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              observedGeneration:
                description: The `metadata.generation` that this status is about.
                format: int64
                nullable: true
                type: integer
              repairs:
                default: []
                description: The latest repairs, oldest first.
                items:
                  properties:
                    actions:
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    after:
                      nullable: true
                      type: string
                    at:
                      format: date-time
                      type: string
                    before:
                      description: The object's fingerprint before the repair, and after it.
                      type: string
                    cause:
                      description: Why something fails.
                      enum:
                      - none
                      - memory-limit
                      - cpu-limit
                      - bad-image
                      - bad-setting
                      - missing-setting
                      - missing-configmap
                      - missing-secret
                      - missing-volume-claim
                      - stale-config
                      - liveness-probe
                      - readiness-probe
                      - init-container
                      - stuck-rollout
                      - scaled-to-zero
                      - resource-request
                      - missing-request
                      - node-selector
                      - pod-affinity
                      - dns-policy
                      - overload
                      - quota
                      - missing-permission
                      - service-selector
                      - service-port
                      - missing-service
                      - scaler-failed
                      - recurring-job
                      - disruption-budget
                      - node-not-ready
                      - node-cordoned
                      - node-tainted
                      - prepared-transaction
                      - database-setting
                      - database-schema
                      - session-state
                      - persistence
                      - retries
                      - stale-address
                      - database-lock
                      - database-sequence
                      - store-access
                      - store-full
                      - wal-retention
                      - replication
                      - damaged-file
                      - queue-blocked
                      - unknown-outcome
                      - stale-cache
                      - cache-stampede
                      - connection-pool
                      - certificate
                      - traffic-policy
                      - service-links
                      - limit-range
                      - unfinished-job
                      - deleted-claim
                      - stuck-leader
                      - wrong-secret
                      type: string
                    edits:
                      description: >-
                        Each write, stored before it is made. Kept until the repair has been judged,
                        and its Fault has ended.
                      items:
                        description: One write to one object.
                        properties:
                          at:
                            description: No later than the write.
                            format: date-time
                            type: string
                          changes:
                            description: A creation or a deletion is one change, with an empty path.
                            items:
                              description: One field that differs between two versions of an object.
                              properties:
                                after:
                                  x-kubernetes-preserve-unknown-fields: true
                                before:
                                  description: Absent when the field was absent.
                                  x-kubernetes-preserve-unknown-fields: true
                                order:
                                  description: "`before` and `after` are the names in a list of named items, in their order."
                                  type: boolean
                                path:
                                  description: Keys from the root. In a list of named items, the key is the item's name.
                                  items:
                                    type: string
                                  type: array
                              required:
                              - path
                              type: object
                            type: array
                          kind:
                            description: A kind in any of kubectl's spellings.
                            maxLength: 100
                            type: string
                          name:
                            type: string
                          uid:
                            description: >-
                              So that nothing is restored onto another object of the same name. Empty if the
                              write creates the object.
                            type: string
                        required:
                        - at
                        - changes
                        - kind
                        - name
                        - uid
                        type: object
                      type: array
                    fault:
                      description: The UID of the Fault that it was made because of.
                      nullable: true
                      type: string
                    finishedAt:
                      format: date-time
                      nullable: true
                      type: string
                    healthBefore:
                      description: The share of the workloads' wanted replicas that were available.
                      format: double
                      type: number
                    message:
                      type: string
                    object:
                      type: string
                    phase:
                      enum:
                      - Intended
                      - Verifying
                      - Undoing
                      - Repaired
                      - Failed
                      - Undone
                      - Reverted
                      type: string
                    repair:
                      description: The kinds of repair that a policy can allow.
                      enum:
                      - raise-memory
                      - roll-back
                      - move-pods
                      - add-replicas
                      - restart
                      - mend-service
                      type: string
                    revision:
                      description: The revision that a rollback left.
                      nullable: true
                      type: string
                    since:
                      description: When the finding was first seen.
                      format: date-time
                      type: string
                    timeToRepair:
                      description: From the finding to the return of health.
                      maxLength: 24
                      nullable: true
                      pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                      type: string
                    undo:
                      description: >-
                        The actions by which a person would take it back. A repair without any is never
                        undone.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    wellSince:
                      format: date-time
                      nullable: true
                      type: string
                    workloads:
                      items:
                        type: string
                      type: array
                  required:
                  - actions
                  - at
                  - before
                  - cause
                  - healthBefore
                  - message
                  - object
                  - phase
                  - repair
                  - since
                  - undo
                  - workloads
                  type: object
                type: array
              routes:
                additionalProperties:
                  properties:
                    selector:
                      additionalProperties:
                        type: string
                      type: object
                    targets:
                      additionalProperties:
                        type: string
                      description: The target port of each port.
                      type: object
                    uid:
                      description: The Service's.
                      type: string
                    workload:
                      type: string
                  required:
                  - selector
                  - targets
                  - uid
                  - workload
                  type: object
                description: For each Service, where it led when it last worked.
                type: object
            type: object
        required:
        - spec
        title: RemediationPolicy
        type: object
        x-kubernetes-validations:
        - message: verifyFor must be from 10s to 30m
          rule: >-
            duration(self.spec.verifyFor) >= duration('10s') &&
            duration(self.spec.verifyFor) <= duration('30m')
        - message: cooldown must be at most 1h
          rule: duration(self.spec.cooldown) <= duration('1h')
    served: true
    storage: true
    subresources:
      status: {}
