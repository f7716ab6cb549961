# Generated from the Rust types by `make generate`.
---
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
              invalidActions:
                default: error
                enum:
                - error
                - penalize
                type: string
              maxSteps:
                description: The scenario's by default.
                format: int32
                maximum: 500.0
                minimum: 1.0
                nullable: true
                type: integer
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
              canary:
                description: A record that was stored before the fault, and must still be there at the end.
                nullable: true
                type: string
              conditions:
                default: []
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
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
                description: Also the name of the episode's ServiceAccount.
                nullable: true
                type: string
              nodes:
                default: []
                description: How the nodes were before an exclusive episode.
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
              phase:
                default: Pending
                enum:
                - Pending
                - Preparing
                - Running
                - Finished
                type: string
              potential:
                default: 0.0
                description: The same after the last step.
                format: double
                type: number
              result:
                nullable: true
                properties:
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
                  exclusive:
                    type: boolean
                  faults:
                    format: int32
                    type: integer
                  hold:
                    maxLength: 24
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  maxSteps:
                    format: int32
                    type: integer
                  objective:
                    type: string
                  repair:
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  symptom:
                    description: Every part that is given must be in the observation.
                    properties:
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
                      sample:
                        default: []
                        description: GETs that only measure other Services' error rate and latency.
                        items:
                          properties:
                            path:
                              type: string
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          required:
                          - path
                          - port
                          - service
                          type: object
                        type: array
                      write:
                        description: A nonce is PUT here, under a new last path segment.
                        properties:
                          path:
                            type: string
                          port:
                            format: int32
                            type: integer
                          service:
                            type: string
                        required:
                        - path
                        - port
                        - service
                        type: object
                    required:
                    - read
                    - write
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: faults.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: Fault
    plural: faults
    singular: fault
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.deadline
      name: Deadline
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A real failure that breakfix causes, confirms and undoes.
        properties:
          spec:
            description: One fault, its target and its deadline.
            properties:
              duration:
                default: 5m
                description: How long the fault lasts.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              patch:
                description: "For type `patch`: a strategic merge patch."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              target:
                properties:
                  kind:
                    enum:
                    - Deployment
                    - StatefulSet
                    - Service
                    - ConfigMap
                    - Node
                    type: string
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9][a-z0-9.-]*$
                    type: string
                  namespace:
                    description: >-
                      The Fault's own by default. Only a Fault in breakfix's namespace may name
                      another.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9][a-z0-9-]*$
                    type: string
                required:
                - kind
                - name
                type: object
              type:
                enum:
                - patch
                - node-not-ready
                type: string
            required:
            - target
            - type
            type: object
            x-kubernetes-validations:
            - message: a Fault's spec is immutable
              rule: self == oldSelf
            - message: node-not-ready targets a Node, and no other type does
              rule: (self.type == 'node-not-ready') == (self.target.kind == 'Node')
            - message: duration must be from 1s to 2h
              rule: >-
                duration(self.duration) >= duration('1s') && duration(self.duration) <=
                duration('2h')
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
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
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
              failure:
                description: Why the fault was refused, could not be applied or stopped early.
                nullable: true
                type: string
              phase:
                default: Pending
                enum:
                - Pending
                - Injecting
                - Active
                - Reverting
                - Finished
                - Failed
                type: string
              undo:
                description: Stored before the first change.
                nullable: true
                properties:
                  changes:
                    default: []
                    items:
                      description: One field that differs between two versions of an object.
                      properties:
                        after:
                          x-kubernetes-preserve-unknown-fields: true
                        before:
                          description: Absent when the field was absent.
                          x-kubernetes-preserve-unknown-fields: true
                        path:
                          description: Keys from the root. In a list of named items, the key is the item's name.
                          items:
                            type: string
                          type: array
                      required:
                      - path
                      type: object
                    type: array
                  targetUid:
                    description: So that nothing is restored onto another object of the same name.
                    type: string
                required:
                - targetUid
                type: object
            type: object
        required:
        - spec
        title: Fault
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: scenarios.breakfix.dev
spec:
  group: breakfix.dev
  names:
    categories:
    - breakfix
    kind: Scenario
    plural: scenarios
    singular: scenario
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.difficulty
      name: Difficulty
      type: string
    - jsonPath: .status.conditions[?(@.type=='Valid')].status
      name: Valid
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A failure that episodes can play.
        properties:
          spec:
            description: An app, what breaks it and what mends it.
            properties:
              app:
                description: "`builtin: sample`, or `servers` and `traffic`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              description:
                default: ""
                description: For people who choose a scenario. No episode shows it.
                type: string
              difficulty:
                enum:
                - easy
                - medium
                - hard
                type: string
              faults:
                description: Fault specs, without a duration or a namespace.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              hold:
                default: 5s
                description: How long a repair must hold.
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              isolate:
                description: >-
                  The Deployment that gets the worker `${node}` to itself. By default the seed
                  picks one.
                nullable: true
                type: string
              maxSteps:
                default: 20
                format: int32
                maximum: 500.0
                minimum: 1.0
                type: integer
              objective:
                description: >-
                  What the agent is told. Scenarios that share the default cannot be told apart
                  by it.
                nullable: true
                type: string
              repair:
                description: The reference repair's actions.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              symptom:
                description: What must be seen before the episode starts.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              timeLimit:
                default: 30m
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              variables:
                additionalProperties:
                  items:
                    x-kubernetes-preserve-unknown-fields: true
                  minItems: 1
                  type: array
                default: {}
                description: For each name, the values among which the seed chooses.
                type: object
            required:
            - app
            - difficulty
            - faults
            - repair
            - symptom
            type: object
            x-kubernetes-validations:
            - message: timeLimit must be from 1s to 90m
              rule: >-
                duration(self.timeLimit) >= duration('1s') && duration(self.timeLimit) <=
                duration('90m')
            - message: hold must be from 1s to 15s
              rule: duration(self.hold) >= duration('1s') && duration(self.hold) <= duration('15s')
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
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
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
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Scenario
        type: object
    served: true
    storage: true
    subresources:
      status: {}
