# Generated from `bpfapp-sync manifests`.
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
    pod-security.kubernetes.io/enforce: privileged
  name: bpfapp
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-node
  namespace: bpfapp
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-controller
  namespace: bpfapp
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-node
rules:
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplications
  - bpfapplications
  verbs:
  - list
  - watch
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplicationstates
  - bpfapplicationstates
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplicationstates/status
  - bpfapplicationstates/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - nodes
  - pods
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bpfapp-node
subjects:
- kind: ServiceAccount
  name: bpfapp-node
  namespace: bpfapp
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-controller
rules:
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplications
  - bpfapplications
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplications/status
  - bpfapplications/status
  verbs:
  - patch
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplicationstates
  - bpfapplicationstates
  verbs:
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - nodes
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - clusterbpfapplications.bpfman.io
  - clusterbpfapplicationstates.bpfman.io
  - bpfapplications.bpfman.io
  - bpfapplicationstates.bpfman.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - bpfapp-node-sources
  resources:
  - roles
  - rolebindings
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - configmaps
  - secrets
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bpfapp-controller
subjects:
- kind: ServiceAccount
  name: bpfapp-controller
  namespace: bpfapp
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-controller
  namespace: bpfapp
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - bpfapp-controller
  resources:
  - leases
  verbs:
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-controller
  namespace: bpfapp
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: bpfapp-controller
subjects:
- kind: ServiceAccount
  name: bpfapp-controller
  namespace: bpfapp
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-clusterbpfapplication-viewer
rules:
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplications
  - clusterbpfapplicationstates
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-clusterbpfapplication-editor
rules:
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplications
  - clusterbpfapplicationstates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - bpfman.io
  resources:
  - clusterbpfapplications
  verbs:
  - create
  - update
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-bpfapplication-viewer
rules:
- apiGroups:
  - bpfman.io
  resources:
  - bpfapplications
  - bpfapplicationstates
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-bpfapplication-editor
rules:
- apiGroups:
  - bpfman.io
  resources:
  - bpfapplications
  - bpfapplicationstates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - bpfman.io
  resources:
  - bpfapplications
  verbs:
  - create
  - update
  - patch
  - delete
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-own-states
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:bpfapp:bpfapp-node'
    name: by-a-node
  matchConstraints:
    resourceRules:
    - apiGroups:
      - bpfman.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - clusterbpfapplicationstates
      - clusterbpfapplicationstates/status
      - bpfapplicationstates
      - bpfapplicationstates/status
  validations:
  - expression: variables.node != ''
    message: "the token names no node: use one that is bound to a pod or to a Node"
    reason: Forbidden
  - expression: >-
      (object == null ||
      (object.metadata.?annotations[?'bpfapp.org/node'].orValue('') == variables.node && object.?status.?node.orValue(variables.node) ==
      variables.node)) && (oldObject == null ||
      (oldObject.metadata.?annotations[?'bpfapp.org/node'].orValue('') == variables.node &&
      oldObject.?status.?node.orValue(variables.node) == variables.node))
    message: a node may write only its own States
    reason: Forbidden
  variables:
  - expression: >-
      request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    name: node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-own-states
spec:
  policyName: bpfapp-own-states
  validationActions:
  - Deny
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: csi.bpfman.io
spec:
  attachRequired: false
  fsGroupPolicy: File
  podInfoOnMount: true
  requiresRepublish: true
  volumeLifecycleModes:
  - Ephemeral
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-node
  namespace: bpfapp
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: bpfapp-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bpfapp-node
    spec:
      containers:
      - args:
        - node
        - --node-name=$(NODE_NAME)
        - --listen-address=$(POD_IP)
        - --listen-port=9436
        - --kubelet-dir=/var/lib/kubelet
        command:
        - bpfapp-sync
        env:
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        image: localhost/bpfapp:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
        name: sync
        ports:
        - containerPort: 9436
          name: http
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          privileged: true
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/bpfapp/kubernetes.d
          name: drop-ins
          readOnly: false
        - mountPath: /run/bpfapp
          name: socket
          readOnly: true
        - mountPath: /var/lib/kubelet/pods
          mountPropagation: Bidirectional
          name: pods
        - mountPath: /var/lib/kubelet/plugins_registry
          name: plugins
        - mountPath: /sys/fs/bpf
          name: bpffs
          readOnly: true
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      securityContext:
        runAsUser: 0
        seLinuxOptions:
          type: spc_t
      serviceAccountName: bpfapp-node
      tolerations:
      - operator: Exists
      volumes:
      - hostPath:
          path: /etc/bpfapp/kubernetes.d
          type: DirectoryOrCreate
        name: drop-ins
      - hostPath:
          path: /run/bpfapp
          type: DirectoryOrCreate
        name: socket
      - hostPath:
          path: /var/lib/kubelet/pods
          type: Directory
        name: pods
      - hostPath:
          path: /var/lib/kubelet/plugins_registry
          type: Directory
        name: plugins
      - hostPath:
          path: /sys/fs/bpf
          type: Directory
        name: bpffs
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/managed-by: bpfapp
  name: bpfapp-controller
  namespace: bpfapp
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: bpfapp-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bpfapp-controller
    spec:
      containers:
      - args:
        - controller
        - --listen-address=$(POD_IP)
        - --listen-port=9436
        command:
        - bpfapp-sync
        env:
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        image: localhost/bpfapp:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
        name: sync
        ports:
        - containerPort: 9436
          name: http
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          seccompProfile:
            type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
      serviceAccountName: bpfapp-controller
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
