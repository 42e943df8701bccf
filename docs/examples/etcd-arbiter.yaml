# Static-pod etcd on two masters and an arbiter. A drain that would lose quorum is refused.
apiVersion: flotilla.dev/v1alpha1
kind: EtcdPlacement
metadata:
  name: etcd
  namespace: kube-system
spec:
  replicas: 3
  nodeSelectors:
    - node-role.kubernetes.io/master
    - node-role.kubernetes.io/arbiter
  tolerations:
    - { key: node-role.kubernetes.io/master, operator: Exists }
    - { key: node-role.kubernetes.io/arbiter, operator: Exists }
  podSelector: component=etcd
  guard: {}
  rebootGracePeriod: 10m
