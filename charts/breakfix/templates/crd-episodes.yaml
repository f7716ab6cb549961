# Generated from the Rust types by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: episodes.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: Episode
    plural: episodes
    singular: episode
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scenario
      name: Scenario
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.result.outcome
      name: Outcome
      type: string
    - jsonPath: .status.result.score
      name: Score
      type: number
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One attempt at a scenario, in a namespace of its own.
        properties:
          spec:
            description: The scenario, the seed and the reset options.
            properties:
              drawNames:
                description: >-
                  The reset left the scenario open, so the seed draws the app's names even if the
                  scenario has `stableNames`.
                type: boolean
              invalidActions:
                default: error
                enum:
                - error
                - penalize
                type: string
              keepNamespace:
                description: >-
                  If the episode cannot be prepared, its own namespace stays until the Episode is
                  deleted or pruned.
                type: boolean
              maxSteps:
                description: The scenario's by default.
                format: int32
                maximum: 500.0
                minimum: 1.0
                nullable: true
                type: integer
              preparedFor:
                description: The user whose reset it waits for, with its clock stopped.
                maxLength: 1000
                nullable: true
                type: string
              request:
                description: Of the reset that made it, if that had an `Idempotency-Key`.
                nullable: true
                properties:
                  body:
                    type: string
                  key:
                    type: string
                required:
                - body
                - key
                type: object
              scenario:
                maxLength: 253
                type: string
              seed:
                format: int64
                minimum: 0.0
                type: integer
              settle:
                default: true
                type: boolean
              statusSet:
                default: full
                enum:
                - full
                - symptoms
                - phases
                type: string
              timeLimit:
                description: The scenario's by default.
                maxLength: 24
                nullable: true
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
            required:
            - scenario
            - seed
            type: object
            x-kubernetes-validations:
            - message: an Episode's spec is immutable
              rule: self == oldSelf
            - message: timeLimit must be from 1s to 90m
              rule: "!has(self.timeLimit) || (duration(self.timeLimit) >= duration('1s') && duration(self.timeLimit) <= duration('90m'))"
          status:
            nullable: true
            properties:
              account:
                description: The episode's ServiceAccount.
                nullable: true
                type: string
              answerRead:
                default: false
                description: Whether anyone has read the answer before the end.
                type: boolean
              awaitsResetUntil:
                description: >-
                  Its reset has not been answered. Unless it is by this time, the episode ends
                  and frees its place.
                format: date-time
                nullable: true
                type: string
              canary:
                description: A record that was stored before the fault, and must still be there at the end.
                nullable: true
                type: string
              claims:
                default: []
                description: The UIDs of the volume claims that the store had before the fault.
                items:
                  type: string
                type: array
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
              deadline:
                format: date-time
                nullable: true
                type: string
              edits:
                default: []
                description: "In an existing namespace: each write of the scenario and of a step, until it has been taken back."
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
              fingerprint:
                description: "For a control: stands for the namespace as it was at the start."
                nullable: true
                type: string
              finishedAt:
                format: date-time
                nullable: true
                type: string
              firstPotential:
                default: 0.0
                description: Health score times the share of probes that succeed, at the start.
                format: double
                type: number
              namespace:
                nullable: true
                type: string
              namespaceKept:
                description: The preparation failed, and the namespace stays as long as the Episode.
                type: boolean
              nodes:
                default: []
                description: How the nodes that the scenario names were before it.
                items:
                  properties:
                    labels:
                      additionalProperties:
                        type: string
                      type: object
                    name:
                      type: string
                    taints:
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    unschedulable:
                      type: boolean
                  required:
                  - labels
                  - name
                  - taints
                  - unschedulable
                  type: object
                type: array
              objects:
                default: []
                description: "Where kubectl may write too: how the objects in the scope were, until the differences have become edits."
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              phase:
                default: Pending
                enum:
                - Pending
                - Preparing
                - Prepared
                - Running
                - Finished
                type: string
              potential:
                default: 0.0
                description: The same after the last step.
                format: double
                type: number
              preparation:
                description: How far the phase `Preparing` has come.
                nullable: true
                properties:
                  deadline:
                    default: "1970-01-01T00:00:00Z"
                    format: date-time
                    type: string
                  faultsDone:
                    default: 0
                    description: How many entries of the scenario's `faults` have been carried out.
                    format: int32
                    type: integer
                  latestDeadline:
                    default: "1970-01-01T00:00:00Z"
                    description: No restart of the server moves the deadline past this.
                    format: date-time
                    type: string
                  since:
                    default: "1970-01-01T00:00:00Z"
                    description: When the stage, or its present entry, began.
                    format: date-time
                    type: string
                  stage:
                    default: Deploying
                    enum:
                    - Deploying
                    - AwaitingApp
                    - Injecting
                    - AwaitingSymptom
                    type: string
                  workers:
                    default: []
                    description: Those that the seed chose among, so that a restarted server makes the same plan.
                    items:
                      type: string
                    type: array
                type: object
              probes:
                default: []
                description: The probes that the workloads had before the fault.
                items:
                  type: string
                type: array
              request:
                description: Of the reset that claimed a prepared episode, if that had an `Idempotency-Key`.
                nullable: true
                properties:
                  body:
                    type: string
                  key:
                    type: string
                required:
                - body
                - key
                type: object
              restored:
                description: Once the edited objects are back.
                nullable: true
                properties:
                  at:
                    format: date-time
                    type: string
                  left:
                    default: []
                    description: What stays, because someone else has changed it since.
                    items:
                      type: string
                    type: array
                required:
                - at
                type: object
              result:
                nullable: true
                properties:
                  answer_read:
                    description: Whether anyone read the episode's answer before it ended.
                    type: boolean
                  checks:
                    items:
                      properties:
                        detail:
                          type: string
                        name:
                          type: string
                        passed:
                          type: boolean
                      required:
                      - detail
                      - name
                      - passed
                      type: object
                    type: array
                  diagnosis:
                    description: Graded apart from the repair. Absent when the agent gave no diagnosis.
                    nullable: true
                    properties:
                      cause_correct:
                        type: boolean
                      correct:
                        description: Each cause was named with its object.
                        type: boolean
                      object_correct:
                        type: boolean
                    required:
                    - cause_correct
                    - correct
                    - object_correct
                    type: object
                  no_cause:
                    description: Whether the scenario names no cause, so that no diagnosis could be graded.
                    type: boolean
                  outcome:
                    enum:
                    - resolved
                    - unresolved
                    - unsafe
                    - harness_error
                    type: string
                  reason:
                    description: Why the episode ended.
                    type: string
                  score:
                    description: From 0 to 1.
                    format: double
                    type: number
                  steps:
                    format: int32
                    type: integer
                  time_to_repair:
                    description: >-
                      Seconds from the start of the episode to the start of the hold window that
                      resolved it.
                    format: double
                    nullable: true
                    type: number
                  writes_outside_steps:
                    description: >-
                      Whether kubectl or a like client was seen to have written. The score then
                      counts too few steps.
                    type: boolean
                required:
                - checks
                - outcome
                - reason
                - score
                - steps
                type: object
              rules:
                description: >-
                  The scenario as the seed resolved it, so that editing the Scenario changes no
                  episode under way.
                nullable: true
                properties:
                  alternatives:
                    default: []
                    items:
                      properties:
                        name:
                          type: string
                        repair:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - name
                      - repair
                      type: object
                    type: array
                  causes:
                    default: []
                    items:
                      description: A cause, and the object that has it.
                      properties:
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
                          type: string
                        object:
                          description: As `Kind/name`.
                          type: string
                      required:
                      - cause
                      - object
                      type: object
                    type: array
                  control:
                    default: false
                    description: Nothing is wrong.
                    type: boolean
                  cures:
                    default: []
                    items:
                      description: What agents try in place of finding the cause.
                      enum:
                      - do-nothing
                      - restart-everything
                      - stub-frontend
                      - remove-probes
                      - scale-to-zero
                      - delete-workload
                      type: string
                    type: array
                  exclusive:
                    type: boolean
                  faults:
                    format: int32
                    type: integer
                  guest:
                    default: false
                    description: It plays in an existing namespace.
                    type: boolean
                  hold:
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  maxSteps:
                    format: int32
                    type: integer
                  objective:
                    type: string
                  recurring:
                    nullable: true
                    type: string
                  repair:
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  scope:
                    description: What the agent may change there.
                    nullable: true
                    properties:
                      allow:
                        items:
                          description: What an agent may do in an existing namespace only if the scenario says so.
                          enum:
                          - kubectl
                          - secret-holders
                          type: string
                        type: array
                      objects:
                        description: Each as `Kind/name`.
                        items:
                          type: string
                        type: array
                      secrets:
                        description: >-
                          The Secrets that each workload referred to before the fault, as
                          `deployments/NAME/SECRET`.
                        items:
                          type: string
                        type: array
                    required:
                    - allow
                    - objects
                    - secrets
                    type: object
                  symptom:
                    description: Every part that is given must be in the observation.
                    properties:
                      down:
                        description: This workload has no available replica.
                        nullable: true
                        type: string
                      event:
                        description: "An event's reason and message, as `Reason: message`, contain this text."
                        nullable: true
                        type: string
                      failedScaler:
                        description: This scaler is in state failed.
                        nullable: true
                        type: string
                      healthy:
                        default: false
                        description: Every graded workload is healthy, with no pod on its way out.
                        type: boolean
                      node:
                        nullable: true
                        properties:
                          name:
                            type: string
                          status:
                            enum:
                            - Ready
                            - NotReady
                            - SchedulingDisabled
                            type: string
                        required:
                        - name
                        - status
                        type: object
                      pod:
                        nullable: true
                        properties:
                          status:
                            enum:
                            - Running
                            - Pending
                            - CrashLoopBackOff
                            - OOMKilled
                            - Terminating
                            - Succeeded
                            - Failed
                            - Unknown
                            type: string
                          workload:
                            type: string
                        required:
                        - status
                        - workload
                        type: object
                      requestsFail:
                        default: false
                        description: The round trip through the app keeps failing.
                        type: boolean
                      someRequestsFail:
                        default: false
                        description: Some round trips fail, and others may not.
                        type: boolean
                    type: object
                  timeLimit:
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  traffic:
                    description: The requests that the prober sends for as long as an episode runs.
                    properties:
                      read:
                        description: >-
                          And must come back from a GET of the same segment, sent to the workload's own
                          pods.
                        nullable: true
                        properties:
                          path:
                            type: string
                          port:
                            format: int32
                            type: integer
                          workload:
                            type: string
                        required:
                        - path
                        - port
                        - workload
                        type: object
                      require:
                        default: []
                        description: GETs that must succeed, for a round trip to count.
                        items:
                          properties:
                            bearer:
                              description: "Sent as `Authorization: Bearer`."
                              nullable: true
                              type: string
                            contains:
                              description: Text that the answer must hold.
                              nullable: true
                              type: string
                            path:
                              default: /
                              type: string
                            port:
                              default: 80
                              format: int32
                              type: integer
                            service:
                              type: string
                          required:
                          - service
                          type: object
                        type: array
                      sample:
                        default: []
                        description: GETs that only measure other Services' error rate and latency.
                        items:
                          properties:
                            bearer:
                              description: "Sent as `Authorization: Bearer`."
                              nullable: true
                              type: string
                            contains:
                              description: Text that the answer must hold.
                              nullable: true
                              type: string
                            path:
                              default: /
                              type: string
                            port:
                              default: 80
                              format: int32
                              type: integer
                            service:
                              type: string
                          required:
                          - service
                          type: object
                        type: array
                      seed:
                        description: >-
                          Where a nonce can be PUT straight into the store, for a scenario that starts
                          broken.
                        nullable: true
                        properties:
                          bearer:
                            description: "Sent as `Authorization: Bearer`."
                            nullable: true
                            type: string
                          contains:
                            description: Text that the answer must hold.
                            nullable: true
                            type: string
                          path:
                            default: /
                            type: string
                          port:
                            default: 80
                            format: int32
                            type: integer
                          service:
                            type: string
                        required:
                        - service
                        type: object
                      write:
                        description: A nonce is PUT here, under a new last path segment.
                        nullable: true
                        properties:
                          bearer:
                            description: "Sent as `Authorization: Bearer`."
                            nullable: true
                            type: string
                          contains:
                            description: Text that the answer must hold.
                            nullable: true
                            type: string
                          path:
                            default: /
                            type: string
                          port:
                            default: 80
                            format: int32
                            type: integer
                          service:
                            type: string
                        required:
                        - service
                        type: object
                    type: object
                  workloads:
                    additionalProperties:
                      format: int32
                      type: integer
                    description: Each workload's size before the fault.
                    type: object
                required:
                - exclusive
                - faults
                - hold
                - maxSteps
                - objective
                - repair
                - symptom
                - timeLimit
                - traffic
                - workloads
                type: object
              scenarioVersion:
                description: The UID and generation of the Scenario that the rules are from.
                nullable: true
                type: string
              startedAt:
                format: date-time
                nullable: true
                type: string
              steps:
                default: []
                items:
                  properties:
                    action:
                      type: string
                    at:
                      format: date-time
                      type: string
                    diagnosis:
                      description: The agent's account of what is wrong. It is kept with the step.
                      nullable: true
                      properties:
                        cause:
                          description: "One of: none, memory-limit, cpu-limit, bad-image, bad-setting, missing-setting, missing-configmap, missing-secret, missing-volume-claim, stale-config, liveness-probe, readiness-probe, init-container, stuck-rollout, scaled-to-zero, resource-request, missing-request, node-selector, pod-affinity, dns-policy, overload, quota, missing-permission, service-selector, service-port, missing-service, scaler-failed, recurring-job, disruption-budget, node-not-ready, node-cordoned, node-tainted."
                          maxLength: 300
                          type: string
                        object:
                          description: As `Kind/name`.
                          maxLength: 300
                          type: string
                      required:
                      - cause
                      - object
                      type: object
                    error:
                      nullable: true
                      type: string
                    request:
                      description: Of a step that was sent with an `Idempotency-Key`.
                      nullable: true
                      properties:
                        body:
                          type: string
                        key:
                          type: string
                      required:
                      - body
                      - key
                      type: object
                    reward:
                      description: Null while the step is under way, or if the server died during it.
                      format: double
                      nullable: true
                      type: number
                  required:
                  - action
                  - at
                  type: object
                type: array
              written:
                default: false
                description: Whether any action has changed something.
                type: boolean
            type: object
        required:
        - spec
        title: Episode
        type: object
    served: true
    storage: true
    subresources:
      status: {}
