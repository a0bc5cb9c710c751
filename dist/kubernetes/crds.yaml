# Generated from `bpfapp-sync manifests`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    bpfapp.org/digest: bdd753da5a58eeeccc94eaef
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: clusterbpfapplications.bpfman.io
spec:
  group: bpfman.io
  names:
    kind: ClusterBpfApplication
    plural: clusterbpfapplications
    singular: clusterbpfapplication
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[0].reason
      name: Status
      type: string
    - jsonPath: .status.nodes.selected
      name: Selected
      type: integer
    - jsonPath: .status.nodes.ready
      name: Ready
      type: integer
    - jsonPath: .status.nodes.failed
      name: Failed
      type: integer
    - jsonPath: .status.nodes.skipped
      name: Skipped
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: eBPF programs, and where the selected nodes attach them.
        properties:
          spec:
            properties:
              byteCode:
                description: >-
                  The object, for the kernels that no mapping matches. Without it those nodes are
                  skipped.
                maxProperties: 1
                minProperties: 1
                properties:
                  configMap:
                    properties:
                      key:
                        description: In its data or its binaryData.
                        type: string
                      name:
                        type: string
                      namespace:
                        description: A namespaced application can name only its own, which is the default.
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  image:
                    properties:
                      imagePullPolicy:
                        description: IfNotPresent by default.
                        enum:
                        - Always
                        - IfNotPresent
                        - Never
                        type: string
                      imagePullSecret:
                        properties:
                          name:
                            type: string
                          namespace:
                            description: A namespaced application can name only its own, which is the default.
                            type: string
                        required:
                        - name
                        type: object
                      url:
                        description: With its registry.
                        type: string
                    required:
                    - url
                    type: object
                  path:
                    description: An absolute path on the node. Not for a namespaced application.
                    type: string
                type: object
              csi:
                description: Who may mount its maps.
                properties:
                  allowedNamespaces:
                    description: >-
                      The namespaces of the pods that may. A namespaced application allows its own
                      and no other.
                    items:
                      type: string
                    type: array
                type: object
              globalData:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The bytes of global variables, each in base64 or as a list of numbers.
                type: object
              globals:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: Values for global variables, converted by their types as in a drop-in.
                type: object
              kernelMappings:
                description: An object for each kernel. The first match wins.
                items:
                  properties:
                    byteCode:
                      description: >-
                        Its url or path may hold ${KERNEL_FULL_VERSION}, ${KERNEL_XYZ}, ${KERNEL_X} and
                        so on.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMap:
                          properties:
                            key:
                              description: In its data or its binaryData.
                              type: string
                            name:
                              type: string
                            namespace:
                              description: A namespaced application can name only its own, which is the default.
                              type: string
                          required:
                          - name
                          - key
                          type: object
                        image:
                          properties:
                            imagePullPolicy:
                              description: IfNotPresent by default.
                              enum:
                              - Always
                              - IfNotPresent
                              - Never
                              type: string
                            imagePullSecret:
                              properties:
                                name:
                                  type: string
                                namespace:
                                  description: A namespaced application can name only its own, which is the default.
                                  type: string
                              required:
                              - name
                              type: object
                            url:
                              description: With its registry.
                              type: string
                          required:
                          - url
                          type: object
                        path:
                          description: An absolute path on the node. Not for a namespaced application.
                          type: string
                      type: object
                    literal:
                      description: A kernel's release, as `uname -r` prints it.
                      type: string
                    regexp:
                      description: "In place of literal: matches anywhere in the release."
                      type: string
                  required:
                  - byteCode
                  type: object
                type: array
              mapOwnerSelector:
                description: >-
                  The one application of the same kind and namespace whose maps this one shares,
                  by name.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              maps:
                additionalProperties:
                  properties:
                    defaultValue:
                      description: For the entries that have no value.
                      x-kubernetes-preserve-unknown-fields: true
                    entries:
                      items:
                        properties:
                          key:
                            x-kubernetes-preserve-unknown-fields: true
                          value:
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - key
                        type: object
                      type: array
                    entriesFrom:
                      description: "An entries file: a key and perhaps a value on each line."
                      properties:
                        key:
                          description: In its data or its binaryData.
                          type: string
                        name:
                          type: string
                        namespace:
                          description: A namespaced application can name only its own, which is the default.
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    log:
                      description: Sends a buffer's records to the node's journal, as in a drop-in.
                      x-kubernetes-preserve-unknown-fields: true
                    maxEntries:
                      format: int64
                      minimum: 1
                      type: integer
                    metric:
                      description: counter, gauge, histogram, or the table that a drop-in takes.
                      x-kubernetes-preserve-unknown-fields: true
                    onChange:
                      description: What an upgrade may do if the map's definition has changed.
                      enum:
                      - Recreate
                      - Copy
                      type: string
                  type: object
                description: Sizes, entries and metrics, by the map's name.
                type: object
              nodeSelector:
                description: The nodes that run it.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              programs:
                items:
                  description: It has at most one block of links. With no links it is only loaded.
                  properties:
                    cgroup:
                      description: For every kind of cgroup hook.
                      properties:
                        links:
                          items:
                            description: It takes one of pods, containers, unit and path.
                            properties:
                              containers:
                                properties:
                                  containerNames:
                                    description: All by default.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              direction:
                                description: For a cgroup/skb program.
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              path:
                                description: From the root of the cgroup tree.
                                type: string
                              pods:
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              unit:
                                description: A systemd unit of the node.
                                type: string
                            type: object
                          type: array
                      type: object
                    fentry:
                      properties:
                        function:
                          description: For the links that name none.
                          type: string
                        links:
                          items:
                            properties:
                              function:
                                type: string
                              mode:
                                description: Has no effect.
                                enum:
                                - Attach
                                type: string
                            type: object
                          type: array
                      type: object
                    fexit:
                      properties:
                        function:
                          description: For the links that name none.
                          type: string
                        links:
                          items:
                            properties:
                              function:
                                type: string
                              mode:
                                description: Has no effect.
                                enum:
                                - Attach
                                type: string
                            type: object
                          type: array
                      type: object
                    kprobe:
                      properties:
                        links:
                          items:
                            properties:
                              function:
                                type: string
                              offset:
                                format: int64
                                type: integer
                            type: object
                          type: array
                      type: object
                    kretprobe:
                      properties:
                        links:
                          items:
                            properties:
                              function:
                                type: string
                            type: object
                          type: array
                      type: object
                    name:
                      description: Its function in the object.
                      minLength: 1
                      type: string
                    other:
                      description: For any other hook. Not for a namespaced application.
                      properties:
                        links:
                          items:
                            description: The keys of a drop-in's link, and perhaps one of these selectors.
                            properties:
                              containers:
                                properties:
                                  containerNames:
                                    description: All by default.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              networkNamespaces:
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                    tc:
                      properties:
                        links:
                          items:
                            properties:
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              interfaceSelector:
                                maxProperties: 1
                                minProperties: 1
                                properties:
                                  interfaces:
                                    description: Names, each of which must exist, or /regexes/.
                                    items:
                                      type: string
                                    type: array
                                  interfacesDiscoveryConfig:
                                    description: Interfaces as they appear, on the node and in its named network namespaces.
                                    properties:
                                      allowedInterfaces:
                                        description: Names or /regexes/. All by default.
                                        items:
                                          type: string
                                        type: array
                                      excludeInterfaces:
                                        description: The same forms. It wins; lo by default.
                                        items:
                                          type: string
                                        type: array
                                      interfaceAutoDiscovery:
                                        description: Must be true.
                                        type: boolean
                                    type: object
                                  primaryNodeInterface:
                                    description: The interface that has the Node's InternalIP.
                                    type: boolean
                                type: object
                              networkNamespaces:
                                description: The pods whose interfaces are meant. Without it, the node's own.
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              priority:
                                description: Lower runs first; 1000 by default.
                                format: int32
                                maximum: 1000
                                minimum: 0
                                type: integer
                              proceedOn:
                                description: The verdicts after which the next program runs; Pipe by default.
                                items:
                                  enum:
                                  - UnSpec
                                  - OK
                                  - ReClassify
                                  - Shot
                                  - Pipe
                                  - Stolen
                                  - Queued
                                  - Repeat
                                  - ReDirect
                                  - Trap
                                  - DispatcherReturn
                                  type: string
                                type: array
                            required:
                            - interfaceSelector
                            - direction
                            type: object
                          type: array
                      type: object
                    tcx:
                      properties:
                        links:
                          items:
                            properties:
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              interfaceSelector:
                                maxProperties: 1
                                minProperties: 1
                                properties:
                                  interfaces:
                                    description: Names, each of which must exist, or /regexes/.
                                    items:
                                      type: string
                                    type: array
                                  interfacesDiscoveryConfig:
                                    description: Interfaces as they appear, on the node and in its named network namespaces.
                                    properties:
                                      allowedInterfaces:
                                        description: Names or /regexes/. All by default.
                                        items:
                                          type: string
                                        type: array
                                      excludeInterfaces:
                                        description: The same forms. It wins; lo by default.
                                        items:
                                          type: string
                                        type: array
                                      interfaceAutoDiscovery:
                                        description: Must be true.
                                        type: boolean
                                    type: object
                                  primaryNodeInterface:
                                    description: The interface that has the Node's InternalIP.
                                    type: boolean
                                type: object
                              networkNamespaces:
                                description: The pods whose interfaces are meant. Without it, the node's own.
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              priority:
                                description: Lower runs first; 1000 by default.
                                format: int32
                                maximum: 1000
                                minimum: 0
                                type: integer
                            required:
                            - interfaceSelector
                            - direction
                            type: object
                          type: array
                      type: object
                    tracepoint:
                      properties:
                        links:
                          items:
                            properties:
                              name:
                                description: CATEGORY/NAME
                                type: string
                            type: object
                          type: array
                      type: object
                    type:
                      description: The name of its block, in any case. Optional.
                      type: string
                    uprobe:
                      properties:
                        links:
                          items:
                            properties:
                              containers:
                                description: "In place of pid: the containers in which the target is probed."
                                properties:
                                  containerNames:
                                    description: All by default.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              function:
                                type: string
                              offset:
                                description: From the function's start, or else from the file's.
                                format: int64
                                type: integer
                              pid:
                                description: Limits it to one process of the node.
                                format: int32
                                type: integer
                              target:
                                description: An absolute path, or the bare name of a library or command.
                                type: string
                            required:
                            - target
                            type: object
                          type: array
                      type: object
                    uretprobe:
                      properties:
                        links:
                          items:
                            properties:
                              containers:
                                description: "In place of pid: the containers in which the target is probed."
                                properties:
                                  containerNames:
                                    description: All by default.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              function:
                                type: string
                              offset:
                                description: From the function's start, or else from the file's.
                                format: int64
                                type: integer
                              pid:
                                description: Limits it to one process of the node.
                                format: int32
                                type: integer
                              target:
                                description: An absolute path, or the bare name of a library or command.
                                type: string
                            required:
                            - target
                            type: object
                          type: array
                      type: object
                    xdp:
                      properties:
                        links:
                          items:
                            properties:
                              interfaceSelector:
                                maxProperties: 1
                                minProperties: 1
                                properties:
                                  interfaces:
                                    description: Names, each of which must exist, or /regexes/.
                                    items:
                                      type: string
                                    type: array
                                  interfacesDiscoveryConfig:
                                    description: Interfaces as they appear, on the node and in its named network namespaces.
                                    properties:
                                      allowedInterfaces:
                                        description: Names or /regexes/. All by default.
                                        items:
                                          type: string
                                        type: array
                                      excludeInterfaces:
                                        description: The same forms. It wins; lo by default.
                                        items:
                                          type: string
                                        type: array
                                      interfaceAutoDiscovery:
                                        description: Must be true.
                                        type: boolean
                                    type: object
                                  primaryNodeInterface:
                                    description: The interface that has the Node's InternalIP.
                                    type: boolean
                                type: object
                              mode:
                                description: Without it, native where the driver allows.
                                enum:
                                - Native
                                - Generic
                                type: string
                              networkNamespaces:
                                description: The pods whose interfaces are meant. Without it, the node's own.
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              priority:
                                description: Lower runs first; 1000 by default.
                                format: int32
                                maximum: 1000
                                minimum: 0
                                type: integer
                              proceedOn:
                                description: The verdicts after which the next program runs; Pass by default.
                                items:
                                  enum:
                                  - Aborted
                                  - Drop
                                  - Pass
                                  - TX
                                  - ReDirect
                                  - DispatcherReturn
                                  type: string
                                type: array
                            required:
                            - interfaceSelector
                            type: object
                          type: array
                      type: object
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
              rollout:
                description: Takes each change to a few nodes at a time.
                properties:
                  maxUnavailable:
                    description: "How many nodes change at once: a number, or a percentage of those selected. At least one does."
                    minimum: 1
                    pattern: ^([1-9][0-9]?|100)%$
                    x-kubernetes-int-or-string: true
                required:
                - maxUnavailable
                type: object
              tolerations:
                description: The taints that do not keep it from a node's first placement.
                items:
                  description: As in a pod.
                  properties:
                    effect:
                      enum:
                      - ""
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      type: string
                    operator:
                      enum:
                      - ""
                      - Equal
                      - Exists
                      type: string
                    value:
                      type: string
                  type: object
                type: array
            required:
            - nodeSelector
            - programs
            type: object
          status:
            properties:
              conditions:
                description: Always one.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      description: The generation of the application that it is about.
                      format: int64
                      type: integer
                    reason:
                      description: The same as the type.
                      type: string
                    status:
                      description: Always True.
                      type: string
                    type:
                      description: Success, Pending, Error or DeleteError.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              entriesFrom:
                description: >-
                  The ConfigMaps that hold the entries of this generation, and of earlier ones
                  that still run.
                items:
                  properties:
                    name:
                      type: string
                    namespace:
                      description: A namespaced application can name only its own, which is the default.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              nodes:
                properties:
                  failed:
                    format: int32
                    type: integer
                  pending:
                    format: int32
                    type: integer
                  ready:
                    description: Those that run this generation as declared.
                    format: int32
                    type: integer
                  selected:
                    description: Those that nodeSelector matches.
                    format: int32
                    type: integer
                  skipped:
                    description: "Those that are not waited for: dead, cordoned, tainted, or with no object for their kernel."
                    format: int32
                    type: integer
                required:
                - selected
                - ready
                - pending
                - failed
                - skipped
                type: object
              observedGeneration:
                format: int64
                type: integer
            required:
            - conditions
            type: object
        required:
        - spec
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
    bpfapp.org/digest: ceaaa59ef3dba776689ec258
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: clusterbpfapplicationstates.bpfman.io
spec:
  group: bpfman.io
  names:
    kind: ClusterBpfApplicationState
    plural: clusterbpfapplicationstates
    singular: clusterbpfapplicationstate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Node
      type: string
    - jsonPath: .status.conditions[0].reason
      name: Status
      type: string
    - jsonPath: .status.appLoadStatus
      name: Load
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What one node runs of one application.
        properties:
          status:
            properties:
              appLoadStatus:
                description: >-
                  LoadSuccess, LoadError, NotLoaded, NotSelected, Held, NoKernelMapping, Queued,
                  Refused or UnloadError.
                type: string
              conditions:
                description: Always one.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      description: The generation of the application that it is about.
                      format: int64
                      type: integer
                    reason:
                      description: The same as the type.
                      type: string
                    status:
                      description: Always True.
                      type: string
                    type:
                      description: Success, Pending, Error or DeleteError.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              node:
                type: string
              programs:
                items:
                  properties:
                    cgroup:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    fentry:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    fexit:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    kprobe:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    kretprobe:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    name:
                      type: string
                    other:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    programId:
                      description: The kernel's.
                      format: int64
                      type: integer
                    programLinkStatus:
                      description: Success, Pending or Error.
                      type: string
                    tc:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    tcx:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    tracepoint:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    type:
                      description: A program's `type`. Its block has the same name in lower case.
                      enum:
                      - XDP
                      - TC
                      - TCX
                      - FEntry
                      - FExit
                      - KProbe
                      - KRetProbe
                      - UProbe
                      - URetProbe
                      - TracePoint
                      - Cgroup
                      - Other
                      type: string
                    uprobe:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    uretprobe:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    xdp:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                  required:
                  - name
                  - type
                  - programLinkStatus
                  type: object
                type: array
              runningGeneration:
                description: The generation that the kernel has, and that the programs are of.
                format: int64
                type: integer
              updateCount:
                description: Rises by one at each write.
                format: int64
                type: integer
            required:
            - node
            - updateCount
            - appLoadStatus
            - conditions
            type: object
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
    bpfapp.org/digest: 42ccddac5e3977620ad54219
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapplications.bpfman.io
spec:
  group: bpfman.io
  names:
    kind: BpfApplication
    plural: bpfapplications
    singular: bpfapplication
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[0].reason
      name: Status
      type: string
    - jsonPath: .status.nodes.selected
      name: Selected
      type: integer
    - jsonPath: .status.nodes.ready
      name: Ready
      type: integer
    - jsonPath: .status.nodes.failed
      name: Failed
      type: integer
    - jsonPath: .status.nodes.skipped
      name: Skipped
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: eBPF programs, and where the selected nodes attach them.
        properties:
          spec:
            properties:
              byteCode:
                description: >-
                  The object, for the kernels that no mapping matches. Without it those nodes are
                  skipped.
                maxProperties: 1
                minProperties: 1
                properties:
                  configMap:
                    properties:
                      key:
                        description: In its data or its binaryData.
                        type: string
                      name:
                        type: string
                      namespace:
                        description: A namespaced application can name only its own, which is the default.
                        type: string
                    required:
                    - name
                    - key
                    type: object
                  image:
                    properties:
                      imagePullPolicy:
                        description: IfNotPresent by default.
                        enum:
                        - Always
                        - IfNotPresent
                        - Never
                        type: string
                      imagePullSecret:
                        properties:
                          name:
                            type: string
                          namespace:
                            description: A namespaced application can name only its own, which is the default.
                            type: string
                        required:
                        - name
                        type: object
                      url:
                        description: With its registry.
                        type: string
                    required:
                    - url
                    type: object
                  path:
                    description: An absolute path on the node. Not for a namespaced application.
                    type: string
                type: object
              csi:
                description: Who may mount its maps.
                properties:
                  allowedNamespaces:
                    description: >-
                      The namespaces of the pods that may. A namespaced application allows its own
                      and no other.
                    items:
                      type: string
                    type: array
                type: object
              globalData:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The bytes of global variables, each in base64 or as a list of numbers.
                type: object
              globals:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: Values for global variables, converted by their types as in a drop-in.
                type: object
              kernelMappings:
                description: An object for each kernel. The first match wins.
                items:
                  properties:
                    byteCode:
                      description: >-
                        Its url or path may hold ${KERNEL_FULL_VERSION}, ${KERNEL_XYZ}, ${KERNEL_X} and
                        so on.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMap:
                          properties:
                            key:
                              description: In its data or its binaryData.
                              type: string
                            name:
                              type: string
                            namespace:
                              description: A namespaced application can name only its own, which is the default.
                              type: string
                          required:
                          - name
                          - key
                          type: object
                        image:
                          properties:
                            imagePullPolicy:
                              description: IfNotPresent by default.
                              enum:
                              - Always
                              - IfNotPresent
                              - Never
                              type: string
                            imagePullSecret:
                              properties:
                                name:
                                  type: string
                                namespace:
                                  description: A namespaced application can name only its own, which is the default.
                                  type: string
                              required:
                              - name
                              type: object
                            url:
                              description: With its registry.
                              type: string
                          required:
                          - url
                          type: object
                        path:
                          description: An absolute path on the node. Not for a namespaced application.
                          type: string
                      type: object
                    literal:
                      description: A kernel's release, as `uname -r` prints it.
                      type: string
                    regexp:
                      description: "In place of literal: matches anywhere in the release."
                      type: string
                  required:
                  - byteCode
                  type: object
                type: array
              mapOwnerSelector:
                description: >-
                  The one application of the same kind and namespace whose maps this one shares,
                  by name.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              maps:
                additionalProperties:
                  properties:
                    defaultValue:
                      description: For the entries that have no value.
                      x-kubernetes-preserve-unknown-fields: true
                    entries:
                      items:
                        properties:
                          key:
                            x-kubernetes-preserve-unknown-fields: true
                          value:
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - key
                        type: object
                      type: array
                    entriesFrom:
                      description: "An entries file: a key and perhaps a value on each line."
                      properties:
                        key:
                          description: In its data or its binaryData.
                          type: string
                        name:
                          type: string
                        namespace:
                          description: A namespaced application can name only its own, which is the default.
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    log:
                      description: Sends a buffer's records to the node's journal, as in a drop-in.
                      x-kubernetes-preserve-unknown-fields: true
                    maxEntries:
                      format: int64
                      minimum: 1
                      type: integer
                    metric:
                      description: counter, gauge, histogram, or the table that a drop-in takes.
                      x-kubernetes-preserve-unknown-fields: true
                    onChange:
                      description: What an upgrade may do if the map's definition has changed.
                      enum:
                      - Recreate
                      - Copy
                      type: string
                  type: object
                description: Sizes, entries and metrics, by the map's name.
                type: object
              nodeSelector:
                description: The nodes that run it.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              programs:
                items:
                  description: It has at most one block of links. With no links it is only loaded.
                  properties:
                    cgroup:
                      description: For every kind of cgroup hook.
                      properties:
                        links:
                          items:
                            description: It takes one of pods, containers, unit and path.
                            properties:
                              containers:
                                properties:
                                  containerNames:
                                    description: All by default.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              direction:
                                description: For a cgroup/skb program.
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              path:
                                description: From the root of the cgroup tree.
                                type: string
                              pods:
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              unit:
                                description: A systemd unit of the node.
                                type: string
                            type: object
                          type: array
                      type: object
                    fentry:
                      properties:
                        function:
                          description: For the links that name none.
                          type: string
                        links:
                          items:
                            properties:
                              function:
                                type: string
                              mode:
                                description: Has no effect.
                                enum:
                                - Attach
                                type: string
                            type: object
                          type: array
                      type: object
                    fexit:
                      properties:
                        function:
                          description: For the links that name none.
                          type: string
                        links:
                          items:
                            properties:
                              function:
                                type: string
                              mode:
                                description: Has no effect.
                                enum:
                                - Attach
                                type: string
                            type: object
                          type: array
                      type: object
                    kprobe:
                      properties:
                        links:
                          items:
                            properties:
                              function:
                                type: string
                              offset:
                                format: int64
                                type: integer
                            type: object
                          type: array
                      type: object
                    kretprobe:
                      properties:
                        links:
                          items:
                            properties:
                              function:
                                type: string
                            type: object
                          type: array
                      type: object
                    name:
                      description: Its function in the object.
                      minLength: 1
                      type: string
                    other:
                      description: For any other hook. Not for a namespaced application.
                      properties:
                        links:
                          items:
                            description: The keys of a drop-in's link, and perhaps one of these selectors.
                            properties:
                              containers:
                                properties:
                                  containerNames:
                                    description: All by default.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              networkNamespaces:
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                    tc:
                      properties:
                        links:
                          items:
                            properties:
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              interfaceSelector:
                                maxProperties: 1
                                minProperties: 1
                                properties:
                                  interfaces:
                                    description: Names, each of which must exist, or /regexes/.
                                    items:
                                      type: string
                                    type: array
                                  interfacesDiscoveryConfig:
                                    description: Interfaces as they appear, on the node and in its named network namespaces.
                                    properties:
                                      allowedInterfaces:
                                        description: Names or /regexes/. All by default.
                                        items:
                                          type: string
                                        type: array
                                      excludeInterfaces:
                                        description: The same forms. It wins; lo by default.
                                        items:
                                          type: string
                                        type: array
                                      interfaceAutoDiscovery:
                                        description: Must be true.
                                        type: boolean
                                    type: object
                                  primaryNodeInterface:
                                    description: The interface that has the Node's InternalIP.
                                    type: boolean
                                type: object
                              networkNamespaces:
                                description: The pods whose interfaces are meant. Without it, the node's own.
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              priority:
                                description: Lower runs first; 1000 by default.
                                format: int32
                                maximum: 1000
                                minimum: 0
                                type: integer
                              proceedOn:
                                description: The verdicts after which the next program runs; Pipe by default.
                                items:
                                  enum:
                                  - UnSpec
                                  - OK
                                  - ReClassify
                                  - Shot
                                  - Pipe
                                  - Stolen
                                  - Queued
                                  - Repeat
                                  - ReDirect
                                  - Trap
                                  - DispatcherReturn
                                  type: string
                                type: array
                            required:
                            - interfaceSelector
                            - direction
                            type: object
                          type: array
                      type: object
                    tcx:
                      properties:
                        links:
                          items:
                            properties:
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              interfaceSelector:
                                maxProperties: 1
                                minProperties: 1
                                properties:
                                  interfaces:
                                    description: Names, each of which must exist, or /regexes/.
                                    items:
                                      type: string
                                    type: array
                                  interfacesDiscoveryConfig:
                                    description: Interfaces as they appear, on the node and in its named network namespaces.
                                    properties:
                                      allowedInterfaces:
                                        description: Names or /regexes/. All by default.
                                        items:
                                          type: string
                                        type: array
                                      excludeInterfaces:
                                        description: The same forms. It wins; lo by default.
                                        items:
                                          type: string
                                        type: array
                                      interfaceAutoDiscovery:
                                        description: Must be true.
                                        type: boolean
                                    type: object
                                  primaryNodeInterface:
                                    description: The interface that has the Node's InternalIP.
                                    type: boolean
                                type: object
                              networkNamespaces:
                                description: The pods whose interfaces are meant. Without it, the node's own.
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              priority:
                                description: Lower runs first; 1000 by default.
                                format: int32
                                maximum: 1000
                                minimum: 0
                                type: integer
                            required:
                            - interfaceSelector
                            - direction
                            type: object
                          type: array
                      type: object
                    tracepoint:
                      properties:
                        links:
                          items:
                            properties:
                              name:
                                description: CATEGORY/NAME
                                type: string
                            type: object
                          type: array
                      type: object
                    type:
                      description: The name of its block, in any case. Optional.
                      type: string
                    uprobe:
                      properties:
                        links:
                          items:
                            properties:
                              containers:
                                description: "In place of pid: the containers in which the target is probed."
                                properties:
                                  containerNames:
                                    description: All by default.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              function:
                                type: string
                              offset:
                                description: From the function's start, or else from the file's.
                                format: int64
                                type: integer
                              pid:
                                description: Limits it to one process of the node.
                                format: int32
                                type: integer
                              target:
                                description: An absolute path, or the bare name of a library or command.
                                type: string
                            required:
                            - target
                            type: object
                          type: array
                      type: object
                    uretprobe:
                      properties:
                        links:
                          items:
                            properties:
                              containers:
                                description: "In place of pid: the containers in which the target is probed."
                                properties:
                                  containerNames:
                                    description: All by default.
                                    items:
                                      type: string
                                    type: array
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              function:
                                type: string
                              offset:
                                description: From the function's start, or else from the file's.
                                format: int64
                                type: integer
                              pid:
                                description: Limits it to one process of the node.
                                format: int32
                                type: integer
                              target:
                                description: An absolute path, or the bare name of a library or command.
                                type: string
                            required:
                            - target
                            type: object
                          type: array
                      type: object
                    xdp:
                      properties:
                        links:
                          items:
                            properties:
                              interfaceSelector:
                                maxProperties: 1
                                minProperties: 1
                                properties:
                                  interfaces:
                                    description: Names, each of which must exist, or /regexes/.
                                    items:
                                      type: string
                                    type: array
                                  interfacesDiscoveryConfig:
                                    description: Interfaces as they appear, on the node and in its named network namespaces.
                                    properties:
                                      allowedInterfaces:
                                        description: Names or /regexes/. All by default.
                                        items:
                                          type: string
                                        type: array
                                      excludeInterfaces:
                                        description: The same forms. It wins; lo by default.
                                        items:
                                          type: string
                                        type: array
                                      interfaceAutoDiscovery:
                                        description: Must be true.
                                        type: boolean
                                    type: object
                                  primaryNodeInterface:
                                    description: The interface that has the Node's InternalIP.
                                    type: boolean
                                type: object
                              mode:
                                description: Without it, native where the driver allows.
                                enum:
                                - Native
                                - Generic
                                type: string
                              networkNamespaces:
                                description: The pods whose interfaces are meant. Without it, the node's own.
                                properties:
                                  namespace:
                                    description: All by default. A namespaced application has only its own.
                                    type: string
                                  pods:
                                    description: All of its terms must hold, so `{}` selects everything.
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                    x-kubernetes-map-type: atomic
                                required:
                                - pods
                                type: object
                              priority:
                                description: Lower runs first; 1000 by default.
                                format: int32
                                maximum: 1000
                                minimum: 0
                                type: integer
                              proceedOn:
                                description: The verdicts after which the next program runs; Pass by default.
                                items:
                                  enum:
                                  - Aborted
                                  - Drop
                                  - Pass
                                  - TX
                                  - ReDirect
                                  - DispatcherReturn
                                  type: string
                                type: array
                            required:
                            - interfaceSelector
                            type: object
                          type: array
                      type: object
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
              rollout:
                description: Takes each change to a few nodes at a time.
                properties:
                  maxUnavailable:
                    description: "How many nodes change at once: a number, or a percentage of those selected. At least one does."
                    minimum: 1
                    pattern: ^([1-9][0-9]?|100)%$
                    x-kubernetes-int-or-string: true
                required:
                - maxUnavailable
                type: object
              tolerations:
                description: The taints that do not keep it from a node's first placement.
                items:
                  description: As in a pod.
                  properties:
                    effect:
                      enum:
                      - ""
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      type: string
                    operator:
                      enum:
                      - ""
                      - Equal
                      - Exists
                      type: string
                    value:
                      type: string
                  type: object
                type: array
            required:
            - nodeSelector
            - programs
            type: object
          status:
            properties:
              conditions:
                description: Always one.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      description: The generation of the application that it is about.
                      format: int64
                      type: integer
                    reason:
                      description: The same as the type.
                      type: string
                    status:
                      description: Always True.
                      type: string
                    type:
                      description: Success, Pending, Error or DeleteError.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              entriesFrom:
                description: >-
                  The ConfigMaps that hold the entries of this generation, and of earlier ones
                  that still run.
                items:
                  properties:
                    name:
                      type: string
                    namespace:
                      description: A namespaced application can name only its own, which is the default.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              nodes:
                properties:
                  failed:
                    format: int32
                    type: integer
                  pending:
                    format: int32
                    type: integer
                  ready:
                    description: Those that run this generation as declared.
                    format: int32
                    type: integer
                  selected:
                    description: Those that nodeSelector matches.
                    format: int32
                    type: integer
                  skipped:
                    description: "Those that are not waited for: dead, cordoned, tainted, or with no object for their kernel."
                    format: int32
                    type: integer
                required:
                - selected
                - ready
                - pending
                - failed
                - skipped
                type: object
              observedGeneration:
                format: int64
                type: integer
            required:
            - conditions
            type: object
        required:
        - spec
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
    bpfapp.org/digest: 70f00fa3586cd9535ee89394
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapplicationstates.bpfman.io
spec:
  group: bpfman.io
  names:
    kind: BpfApplicationState
    plural: bpfapplicationstates
    singular: bpfapplicationstate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Node
      type: string
    - jsonPath: .status.conditions[0].reason
      name: Status
      type: string
    - jsonPath: .status.appLoadStatus
      name: Load
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What one node runs of one application.
        properties:
          status:
            properties:
              appLoadStatus:
                description: >-
                  LoadSuccess, LoadError, NotLoaded, NotSelected, Held, NoKernelMapping, Queued,
                  Refused or UnloadError.
                type: string
              conditions:
                description: Always one.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      description: The generation of the application that it is about.
                      format: int64
                      type: integer
                    reason:
                      description: The same as the type.
                      type: string
                    status:
                      description: Always True.
                      type: string
                    type:
                      description: Success, Pending, Error or DeleteError.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              node:
                type: string
              programs:
                items:
                  properties:
                    cgroup:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    fentry:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    fexit:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    kprobe:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    kretprobe:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    name:
                      type: string
                    other:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    programId:
                      description: The kernel's.
                      format: int64
                      type: integer
                    programLinkStatus:
                      description: Success, Pending or Error.
                      type: string
                    tc:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    tcx:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    tracepoint:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    type:
                      description: A program's `type`. Its block has the same name in lower case.
                      enum:
                      - XDP
                      - TC
                      - TCX
                      - FEntry
                      - FExit
                      - KProbe
                      - KRetProbe
                      - UProbe
                      - URetProbe
                      - TracePoint
                      - Cgroup
                      - Other
                      type: string
                    uprobe:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    uretprobe:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                    xdp:
                      properties:
                        function:
                          type: string
                        links:
                          items:
                            properties:
                              container:
                                type: string
                              containerPid:
                                description: Only bpfman-operator sets it.
                                format: int32
                                type: integer
                              direction:
                                enum:
                                - Ingress
                                - Egress
                                type: string
                              function:
                                type: string
                              interfaceName:
                                type: string
                              linkId:
                                description: Only bpfman-operator sets it.
                                format: int64
                                type: integer
                              linkStatus:
                                description: Attached, NotAttached or AttachError.
                                type: string
                              message:
                                type: string
                              name:
                                type: string
                              netnsPath:
                                type: string
                              offset:
                                format: int64
                                type: integer
                              pid:
                                format: int32
                                type: integer
                              pod:
                                description: NAMESPACE/NAME
                                type: string
                              priority:
                                format: int32
                                type: integer
                              proceedOn:
                                items:
                                  type: string
                                type: array
                              shouldAttach:
                                type: boolean
                              target:
                                type: string
                              uuid:
                                description: The same for as long as the link is.
                                type: string
                            required:
                            - uuid
                            - shouldAttach
                            - linkStatus
                            type: object
                          type: array
                      type: object
                  required:
                  - name
                  - type
                  - programLinkStatus
                  type: object
                type: array
              runningGeneration:
                description: The generation that the kernel has, and that the programs are of.
                format: int64
                type: integer
              updateCount:
                description: Rises by one at each write.
                format: int64
                type: integer
            required:
            - node
            - updateCount
            - appLoadStatus
            - conditions
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
