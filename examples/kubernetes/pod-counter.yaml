# Counts the packets that reach the pods labelled app=web. The object comes from a ConfigMap:
#   make -C ebpf
#   kubectl create configmap counter --from-file=target/ebpf/counter.bpf.o
apiVersion: bpfman.io/v1alpha1
kind: ClusterBpfApplication
metadata:
  name: pod-counter
spec:
  nodeSelector: {}
  byteCode:
    configMap: {namespace: default, name: counter, key: counter.bpf.o}
  programs:
    - name: count_xdp
      xdp:
        links:
          - interfaceSelector: {interfaces: [eth0]}
            networkNamespaces:
              namespace: default
              pods: {matchLabels: {app: web}}
  csi:
    allowedNamespaces: [default]
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: default
  labels: {app: web}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: web
      image: busybox:1.37
      command: [httpd, -f]
