# Sees the map of pod-counter.yaml, with no privileges:
#   kubectl exec reader -- cat /maps/xdp_traffic
apiVersion: v1
kind: Pod
metadata:
  name: reader
  namespace: default
spec:
  # Each node has its own maps.
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector: {matchLabels: {app: web}}
          topologyKey: kubernetes.io/hostname
  securityContext: {runAsUser: 1000, fsGroup: 1000}
  terminationGracePeriodSeconds: 1
  containers:
    - name: reader
      image: busybox:1.37
      command: [sleep, inf]
      volumeMounts:
        - {name: maps, mountPath: /maps}
  volumes:
    - name: maps
      csi:
        driver: csi.bpfman.io
        readOnly: true
        volumeAttributes:
          csi.bpfman.io/program: pod-counter
          csi.bpfman.io/maps: xdp_traffic
