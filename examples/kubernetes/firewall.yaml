# Drops packets by source on every node, and takes each change to one node at a time.
# Build the object with `make -C ebpf`, and give it to the cluster:
#   kubectl -n bpfapp create configmap firewall --from-file=target/ebpf/firewall.bpf.o
apiVersion: bpfman.io/v1alpha1
kind: ClusterBpfApplication
metadata:
  name: firewall
spec:
  nodeSelector: {}
  rollout: { maxUnavailable: 1 }
  byteCode:
    configMap: { namespace: bpfapp, name: firewall, key: firewall.bpf.o }
  globals:
    drop_ipv4: [192.0.2.0/24]
  programs:
    - name: firewall
      xdp:
        links:
          - interfaceSelector: { primaryNodeInterface: true }
            priority: 50
