# Generated from the Rust types by `make generate`.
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
              alternatives:
                default: []
                description: Other repairs that must pass.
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
              app:
                description: "`builtin`, which is `sample`, `orders` or `kinto`; or `traffic` with `servers`, `manifests` or an existing `namespace`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              background:
                description: >-
                  A few lines for people on why this happens in real systems. No episode shows
                  them.
                type: string
              causes:
                default: []
                description: "What a right diagnosis names: each an `object` and a `cause`."
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              checks:
                description: >-
                  The scenario's own assertions, by http, sql, redis, prometheus or setting. One
                  may be a variable.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              compose:
                description: >-
                  The two built-in scenarios that it is made of. In a file, this stands in for
                  `app`, `faults` and the repairs.
                items:
                  type: string
                type: array
              coreActions:
                default: false
                description: Whether the seven core actions are enough to repair it.
                type: boolean
              cures:
                default: []
                description: The shortcuts that are real repairs here. The others must not pass.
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
                default: []
                description: "In order: Fault specs without a duration or a namespace, and plain changes. A control has none."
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
              needs:
                default: []
                description: What the cluster must have for the reference repair to work.
                items:
                  enum:
                  - metrics-api
                  - prometheus
                  - nodes
                  type: string
                type: array
              objective:
                description: >-
                  What the agent is told. Scenarios that share the default cannot be told apart
                  by it.
                nullable: true
                type: string
              recurring:
                description: The CronJob that brings the fault back.
                nullable: true
                type: string
              recurringMustRun:
                description: A repair may not stop that CronJob, and its runs must succeed.
                type: boolean
              repair:
                description: The reference repair's actions.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              split:
                default: train
                description: Train on one part of the library, and test on the other.
                enum:
                - train
                - test
                type: string
              startBroken:
                default: false
                description: "The first fault is a `do: patch` of a Deployment, which then never starts the pods that the patch would replace."
                type: boolean
              symptom:
                description: What must be seen before the episode starts.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              tags:
                description: Words to filter by.
                items:
                  type: string
                type: array
              timeLimit:
                default: 30m
                maxLength: 24
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              traps:
                description: Plausible wrong repairs, each with the outcome that it must get.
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
                description: "What sets the failure off, after the faults: `exec`, `replace` or `spike`. The grader repeats it after a repair."
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              variables:
                additionalProperties:
                  items:
                    x-kubernetes-preserve-unknown-fields: true
                  minItems: 1
                  type: array
                default: {}
                description: For each name, the values among which the seed chooses.
                type: object
              waive:
                description: The general checks that do not apply. The objective leaves their rules out.
                items:
                  description: A general check that a scenario may go without.
                  enum:
                  - path_kept
                  - no_lost_writes
                  - guards_kept
                  - in_scope
                  type: string
                type: array
            required:
            - app
            - difficulty
            - repair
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
