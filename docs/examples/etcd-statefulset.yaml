# The StatefulSet that `karmadactl init --etcd-storage-mode PVC --etcd-replicas 3` makes, placed and guarded.
apiVersion: flotilla.dev/v1alpha1
kind: EtcdPlacement
metadata:
  name: etcd
  namespace: karmada-system
spec:
  replicas: 3
  storageMode: PVC
  nodeSelectors:
    - karmada.io/etcd=true,kubernetes.io/os=linux
  statefulSet: etcd
  manageStatefulSet: true
  guard: {}
