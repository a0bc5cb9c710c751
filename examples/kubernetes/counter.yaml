# Counts the packets that reach the pods labelled app=web in its own namespace.
# Build the object with `make -C ebpf`. Then, in the namespace where this is to go:
#   kubectl label namespace default bpfapp.org/applications=allowed
#   kubectl create configmap counter --from-file=target/ebpf/counter.bpf.o
apiVersion: bpfman.io/v1alpha1
kind: BpfApplication
metadata:
  name: counter
spec:
  nodeSelector: {}
  byteCode:
    configMap: { name: counter, key: counter.bpf.o }
  programs:
    - name: count_tc
      tc:
        links:
          - interfaceSelector: { interfaces: [eth0] }
            direction: Ingress
            proceedOn: [OK]
            networkNamespaces:
              pods:
                matchLabels: { app: web }
  maps:
    tc_traffic:
      metric: counter
