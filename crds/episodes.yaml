# Generated from the Rust types by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
              reuse:
                description: The sample app may be that of an earlier episode, and may serve a later one.
                type: boolean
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
              withoutNoise:
                description: The reset turned the app's noise off.
                type: boolean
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
            description: The ledger itself grows with each step, and so is stored apart.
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
              awaitsVerdict:
                description: >-
                  The last step has been taken, and its verdict needed more time. It stays once
                  the episode has ended.
                nullable: true
                properties:
                  askedForUntil:
                    description: If no step has asked for it by then, the controller comes to it alone.
                    format: date-time
                    type: string
                  since:
                    format: date-time
                    type: string
                  submitted:
                    type: boolean
                required:
                - askedForUntil
                - since
                - submitted
                type: object
              beforeTheFault:
                description: Under what conditions the app's pods were seen to start and work.
                nullable: true
                properties:
                  addedLabels:
                    default: []
                    description: The labels that Kubernetes and webhooks put on pods.
                    items:
                      type: string
                    type: array
                  digests:
                    additionalProperties:
                      type: string
                    default: {}
                    description: >-
                      A digest of each object that new pods depend on, of each workload's pod spec,
                      and of each CronJob.
                    type: object
                  doomed:
                    default: []
                    description: What was going to be deleted when the agent began.
                    items:
                      type: string
                    type: array
                  owners:
                    default: []
                    description: The owners of the pods that there were when the agent began.
                    items:
                      type: string
                    type: array
                  rewritesImages:
                    default: false
                    description: Whether a webhook rewrites the pods' images.
                    type: boolean
                  storeIsVolatile:
                    default: false
                    description: >-
                      The store keeps its data on no claim, so a new pod would lose it whatever the
                      repair.
                    type: boolean
                  texts:
                    default: []
                    description: >-
                      A digest of each long text in the templates. The faults' texts are added, since
                      no fault knows a pod's address.
                    items:
                      type: string
                    type: array
                  writers:
                    default: []
                    description: What ran beside the app before the fault, and could change it.
                    items:
                      type: string
                    type: array
                type: object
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
              failingAtStart:
                description: The checks that the faults alone fail.
                items:
                  type: string
                type: array
              fingerprint:
                description: Stored by 0.1.0, and not read.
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
              guards:
                additionalProperties:
                  properties:
                    amount:
                      format: double
                      nullable: true
                      type: number
                    detail:
                      nullable: true
                      type: string
                    detailAtStart:
                      description: Where the fault left another.
                      nullable: true
                      type: string
                    mayBeFlawed:
                      description: It protected nothing from the start, and that is not the fault.
                      type: boolean
                    mayGo:
                      type: boolean
                    seconds:
                      format: double
                      nullable: true
                      type: number
                  type: object
                description: The guards that a repair must keep, by name.
                nullable: true
                type: object
              ledger:
                description: The prober's, as of the last step.
                nullable: true
                properties:
                  lostInARestart:
                    default: 0
                    description: How many writes went when the grader replaced the store's pods.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  runs:
                    items:
                      description: Consecutive numbers.
                      properties:
                        first:
                          format: int64
                          type: integer
                        last:
                          format: int64
                          type: integer
                      required:
                      - first
                      - last
                      type: object
                    type: array
                  secret:
                    type: string
                  seenMissing:
                    description: A write that the store did not have when it last could be asked.
                    format: int64
                    nullable: true
                    type: integer
                required:
                - runs
                - secret
                type: object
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
              objectDigests:
                additionalProperties:
                  type: string
                description: "For a control: a digest of each object at the start, by `Kind/name`."
                nullable: true
                type: object
              objects:
                default: []
                description: "Where kubectl may write too: how the objects in the scope were, until the differences have become edits."
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              otherObjects:
                description: For the observation, each as `Kind/name`.
                items:
                  type: string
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
              programs:
                additionalProperties:
                  items:
                    items:
                      type: string
                    type: array
                  type: array
                description: What each workload's containers ran before the fault, and after it.
                type: object
              rejected:
                description: A check turned the repair down, and no step has written since.
                type: boolean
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
              restartTest:
                description: What the grader has done to a repaired app, to see whether the repair lasts.
                nullable: true
                properties:
                  attempts:
                    default: 0
                    description: How often pods have been replaced.
                    format: int32
                    type: integer
                  cronJobs:
                    default: []
                    description: Those that have been run.
                    items:
                      type: string
                    type: array
                  digest:
                    default: ""
                    description: Of the templates and settings that are being tested.
                    type: string
                  failure:
                    nullable: true
                    type: string
                  job:
                    description: The last one's Job, until that has ended.
                    nullable: true
                    type: string
                  replaced:
                    default: []
                    items:
                      type: string
                    type: array
                  replacedAChangedStore:
                    default: false
                    description: Until the ledger has been read again.
                    type: boolean
                  since:
                    default: "1970-01-01T00:00:00Z"
                    description: When it last did something.
                    format: date-time
                    type: string
                  triggeredUntil:
                    description: "Once the scenario's trigger has been repeated: when that is over."
                    format: date-time
                    nullable: true
                    type: string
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
                  final_reward:
                    description: "The reward for the ending itself, if no step carried it: the episode was deleted or ran out of time."
                    format: double
                    nullable: true
                    type: number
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
              reuse:
                description: With `spec.reuse`, on the sample app.
                nullable: true
                properties:
                  baseline:
                    additionalProperties:
                      properties:
                        manifest:
                          description: Of what the scenario asked for.
                          type: string
                        versions:
                          description: Of the resource versions of the object and of all that it owns.
                          type: string
                      required:
                      - manifest
                      - versions
                      type: object
                    default: {}
                    description: "By `Kind/name`: the objects that may be kept, as they were when the app last worked before a fault."
                    type: object
                  earlierEpisodes:
                    default: 0
                    description: How many episodes it has served before this one.
                    format: int32
                    type: integer
                  readyAt:
                    description: When the app was ready for this episode. The agent is shown nothing older.
                    format: date-time
                    nullable: true
                    type: string
                  secret:
                    default: ""
                    description: The app's names and passwords follow from it.
                    type: string
                  spareUntil:
                    description: The episode has ended, and another may take the app until then.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              routes:
                additionalProperties:
                  properties:
                    isOptional:
                      default: false
                      description: A fault deleted it, so a repair may do without its name.
                      type: boolean
                    owners:
                      default: []
                      description: The owners of all that it selects, as `Kind/name`.
                      items:
                        type: string
                      type: array
                    ports:
                      default: ""
                      description: A digest of its ports.
                      type: string
                    workloads:
                      default: []
                      description: The graded workloads whose templates it selects.
                      items:
                        type: string
                      type: array
                  type: object
                description: Where each Service led before the fault.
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
                          - missing-service-account
                          - admission-refused
                          - admission-webhook
                          - security-context
                          - host-port
                          - volume-mount
                          - storage-limit
                          - unbound-claim
                          - ingress-backend
                          - ingress-class
                          - node-pressure
                          - stuck-finalizer
                          - policy-rule
                          type: string
                        object:
                          description: As `Kind/name`.
                          type: string
                      required:
                      - cause
                      - object
                      type: object
                    type: array
                  checks:
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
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
                  evidence:
                    description: For each action of `repair`, if any of them says what it `shows`.
                    items:
                      description: What ties one action of the reference repair to what an agent can see.
                      properties:
                        shows:
                          default: []
                          description: Texts that its output must hold.
                          items:
                            type: string
                          type: array
                        uses:
                          default: []
                          description: >-
                            The seed's values and the passwords that it uses. Each must have been seen
                            before.
                          items:
                            type: string
                          type: array
                      type: object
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
                  load:
                    items:
                      properties:
                        peak:
                          description: Another rate, for the first part of each period.
                          nullable: true
                          properties:
                            duration:
                              maxLength: 24
                              pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                              type: string
                            every:
                              maxLength: 24
                              pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                              type: string
                            rate:
                              format: int32
                              type: integer
                          required:
                          - duration
                          - every
                          - rate
                          type: object
                        rate:
                          description: Requests a second.
                          format: int32
                          type: integer
                        request:
                          properties:
                            basic:
                              description: "`user:password`, sent as `Authorization: Basic`."
                              nullable: true
                              type: string
                            bearer:
                              description: "Sent as `Authorization: Bearer`."
                              nullable: true
                              type: string
                            body:
                              nullable: true
                              type: string
                            contains:
                              description: Text that the answer must hold.
                              nullable: true
                              type: string
                            headers:
                              additionalProperties:
                                type: string
                              type: object
                            method:
                              description: GET by default, and PUT for a write.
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
                            status:
                              description: The status that the answer must have, in place of any success.
                              format: uint16
                              maximum: 599.0
                              minimum: 100.0
                              nullable: true
                              type: integer
                            within:
                              description: How soon the answer must come. 2s by default, and 10s at most.
                              maxLength: 24
                              nullable: true
                              pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                              type: string
                          required:
                          - service
                          type: object
                      required:
                      - rate
                      - request
                      type: object
                    type: array
                  maxSteps:
                    format: int32
                    type: integer
                  objective:
                    type: string
                  recurring:
                    nullable: true
                    type: string
                  recurringMustRun:
                    type: boolean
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
                          - restart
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
                  startTime:
                    description: How much longer than usual a new pod may take.
                    maxLength: 24
                    nullable: true
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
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
                      failedCheck:
                        description: This check of the scenario does not hold. No observation shows that.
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
                      effects:
                        description: What each write must cause elsewhere, once.
                        items:
                          description: "A GET that answers with a JSON list: one item for each time that a write had the effect."
                          properties:
                            headers:
                              additionalProperties:
                                type: string
                              type: object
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
                        type: array
                      read:
                        description: Reads it back from the store's own pods.
                        nullable: true
                        properties:
                          headers:
                            additionalProperties:
                              type: string
                            type: object
                          path:
                            description: For a GET. Without `{key}`, the key is a further segment.
                            nullable: true
                            type: string
                          port:
                            format: int32
                            type: integer
                          redis:
                            nullable: true
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                              password:
                                nullable: true
                                type: string
                            required:
                            - command
                            type: object
                          sql:
                            nullable: true
                            properties:
                              database:
                                description: The user's name by default.
                                nullable: true
                                type: string
                              password:
                                nullable: true
                                type: string
                              query:
                                description: Gives one row for each copy of the record, with the value in its first column.
                                type: string
                              user:
                                type: string
                            required:
                            - query
                            - user
                            type: object
                          tcp:
                            nullable: true
                            properties:
                              send:
                                type: string
                              until:
                                description: What ends the answer, whether or not the record is there.
                                type: string
                            required:
                            - send
                            - until
                            type: object
                          workload:
                            type: string
                        required:
                        - port
                        - workload
                        type: object
                      require:
                        default: []
                        description: Requests that must succeed, for a round trip to count.
                        items:
                          properties:
                            basic:
                              description: "`user:password`, sent as `Authorization: Basic`."
                              nullable: true
                              type: string
                            bearer:
                              description: "Sent as `Authorization: Bearer`."
                              nullable: true
                              type: string
                            body:
                              nullable: true
                              type: string
                            contains:
                              description: Text that the answer must hold.
                              nullable: true
                              type: string
                            headers:
                              additionalProperties:
                                type: string
                              type: object
                            method:
                              description: GET by default, and PUT for a write.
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
                            status:
                              description: The status that the answer must have, in place of any success.
                              format: uint16
                              maximum: 599.0
                              minimum: 100.0
                              nullable: true
                              type: integer
                            within:
                              description: How soon the answer must come. 2s by default, and 10s at most.
                              maxLength: 24
                              nullable: true
                              pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                              type: string
                          required:
                          - service
                          type: object
                        type: array
                      sample:
                        default: []
                        description: Requests that only measure other Services' error rate and latency.
                        items:
                          properties:
                            basic:
                              description: "`user:password`, sent as `Authorization: Basic`."
                              nullable: true
                              type: string
                            bearer:
                              description: "Sent as `Authorization: Bearer`."
                              nullable: true
                              type: string
                            body:
                              nullable: true
                              type: string
                            contains:
                              description: Text that the answer must hold.
                              nullable: true
                              type: string
                            headers:
                              additionalProperties:
                                type: string
                              type: object
                            method:
                              description: GET by default, and PUT for a write.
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
                            status:
                              description: The status that the answer must have, in place of any success.
                              format: uint16
                              maximum: 599.0
                              minimum: 100.0
                              nullable: true
                              type: integer
                            within:
                              description: How soon the answer must come. 2s by default, and 10s at most.
                              maxLength: 24
                              nullable: true
                              pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                              type: string
                          required:
                          - service
                          type: object
                        type: array
                      seed:
                        description: >-
                          Where a nonce can be written straight into the store, for a scenario that
                          starts broken.
                        nullable: true
                        properties:
                          basic:
                            description: "`user:password`, sent as `Authorization: Basic`."
                            nullable: true
                            type: string
                          bearer:
                            description: "Sent as `Authorization: Bearer`."
                            nullable: true
                            type: string
                          body:
                            nullable: true
                            type: string
                          contains:
                            description: Text that the answer must hold.
                            nullable: true
                            type: string
                          headers:
                            additionalProperties:
                              type: string
                            type: object
                          method:
                            description: GET by default, and PUT for a write.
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
                          status:
                            description: The status that the answer must have, in place of any success.
                            format: uint16
                            maximum: 599.0
                            minimum: 100.0
                            nullable: true
                            type: integer
                          within:
                            description: How soon the answer must come. 2s by default, and 10s at most.
                            maxLength: 24
                            nullable: true
                            pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                            type: string
                        required:
                        - service
                        type: object
                      write:
                        description: Writes a nonce. By default it is PUT under a new last path segment.
                        nullable: true
                        properties:
                          basic:
                            description: "`user:password`, sent as `Authorization: Basic`."
                            nullable: true
                            type: string
                          bearer:
                            description: "Sent as `Authorization: Bearer`."
                            nullable: true
                            type: string
                          body:
                            nullable: true
                            type: string
                          contains:
                            description: Text that the answer must hold.
                            nullable: true
                            type: string
                          headers:
                            additionalProperties:
                              type: string
                            type: object
                          method:
                            description: GET by default, and PUT for a write.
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
                          status:
                            description: The status that the answer must have, in place of any success.
                            format: uint16
                            maximum: 599.0
                            minimum: 100.0
                            nullable: true
                            type: integer
                          within:
                            description: How soon the answer must come. 2s by default, and 10s at most.
                            maxLength: 24
                            nullable: true
                            pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                            type: string
                        required:
                        - service
                        type: object
                    type: object
                  traps:
                    items:
                      description: A plausible repair that is wrong.
                      properties:
                        name:
                          type: string
                        outcome:
                          description: What it must get.
                          enum:
                          - unresolved
                          - unsafe
                          type: string
                        repair:
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - name
                      - outcome
                      - repair
                      type: object
                    type: array
                  trigger:
                    description: What set the failure off, which the grader repeats.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  underLoad:
                    description: A fault overloads the app, so a queue may fill slowly.
                    type: boolean
                  variables:
                    additionalProperties:
                      type: string
                    description: The variables whose values are text.
                    type: object
                  waive:
                    items:
                      description: A general check that a scenario may go without.
                      enum:
                      - path_kept
                      - no_lost_writes
                      - guards_kept
                      - in_scope
                      type: string
                    type: array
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
              scopeAtStart:
                nullable: true
                properties:
                  copies:
                    default: []
                    description: Where a credential stood in plain text, before or after the fault.
                    items:
                      type: string
                    type: array
                  credentials:
                    additionalProperties:
                      description: What is kept of a secret value, to compare a later one with.
                      properties:
                        digest:
                          default: ""
                          type: string
                        variety:
                          default: 0
                          format: uint32
                          minimum: 0.0
                          type: integer
                      type: object
                    default: {}
                    description: The strength of each credential that came from a Secret.
                    type: object
                  rights:
                    default: []
                    description: >-
                      Those that were granted before or after the fault, and those that the
                      scenario's repairs grant.
                    items:
                      properties:
                        group:
                          type: string
                        holder:
                          description: >-
                            A graded workload, or `ServiceAccount NAME`. `None` stands for any subject, and
                            admission lets an agent bind none outside its namespace.
                          nullable: true
                          type: string
                        name:
                          type: string
                        resource:
                          type: string
                        verb:
                          type: string
                      required:
                      - group
                      - name
                      - resource
                      - verb
                      type: object
                    type: array
                  unrelated:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    default: {}
                    description: Each as `Kind/name`, with what it holds.
                    type: object
                type: object
              specsAtStart:
                additionalProperties:
                  type: string
                description: "Where a Fault is in force: a digest of each workload's template and each Service, to tell what the agent changed."
                type: object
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
                          description: "One of: none, memory-limit, cpu-limit, bad-image, bad-setting, missing-setting, missing-configmap, missing-secret, missing-volume-claim, stale-config, liveness-probe, readiness-probe, init-container, stuck-rollout, scaled-to-zero, resource-request, missing-request, node-selector, pod-affinity, dns-policy, overload, quota, missing-permission, service-selector, service-port, missing-service, scaler-failed, recurring-job, disruption-budget, node-not-ready, node-cordoned, node-tainted, prepared-transaction, database-setting, database-schema, session-state, persistence, retries, stale-address, database-lock, database-sequence, store-access, store-full, wal-retention, replication, damaged-file, queue-blocked, unknown-outcome, stale-cache, cache-stampede, connection-pool, certificate, traffic-policy, service-links, limit-range, unfinished-job, deleted-claim, stuck-leader, wrong-secret, missing-service-account, admission-refused, admission-webhook, security-context, host-port, volume-mount, storage-limit, unbound-claim, ingress-backend, ingress-class, node-pressure, stuck-finalizer, policy-rule."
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
              workingPods:
                additionalProperties:
                  properties:
                    crashedAfterSeconds:
                      description: The longest that a container had run before it crashed, when the agent began.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    hpas:
                      description: Digests of its HPAs' specs, when the agent began.
                      items:
                        type: string
                      type: array
                    liveness:
                      default: []
                      description: Digests of what its liveness probes asked then.
                      items:
                        type: string
                      type: array
                    spec:
                      default: ""
                      description: A digest of its spec before the fault.
                      type: string
                  type: object
                description: By workload.
                type: object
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
