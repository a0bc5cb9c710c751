# A layer-4 load balancer. An edit of its entries reaches every node and reloads nothing.
# Build the object with `make -C ebpf`, and give it to the cluster:
#   kubectl -n bpfapp create configmap balancer --from-file=target/ebpf/balancer.bpf.o
apiVersion: bpfman.io/v1alpha1
kind: ClusterBpfApplication
metadata:
  name: balancer
spec:
  nodeSelector: {}
  byteCode:
    configMap: { namespace: bpfapp, name: balancer, key: balancer.bpf.o }
  programs:
    - name: to_backend
      tcx:
        links:
          - interfaceSelector: { primaryNodeInterface: true }
            direction: Ingress
    - name: to_client
      tcx:
        links:
          - interfaceSelector: { primaryNodeInterface: true }
            direction: Egress
  maps:
    services:
      entries:
        - key: { address: 203.0.113.1, port: 80 }
          value:
            list:
              - { address: 192.0.2.1, port: 8080 }
              - { address: 192.0.2.2, port: 8080 }
    turns:
      metric: { type: counter, name: balancer_flows }
