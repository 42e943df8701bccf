# Turns cluster failover on: workloads leave any cluster that is not Ready.
# To have a workload wait first, give its policy a toleration under spec.placement.clusterTolerations:
#   - { key: flotilla.dev/down, operator: Exists, effect: NoExecute, tolerationSeconds: 300 }
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterTaintPolicy
metadata:
  name: evict-when-down
spec:
  addOnConditions:
    - { conditionType: Ready, operator: NotIn, statusValues: ["True"] }
  removeOnConditions:
    - { conditionType: Ready, operator: In, statusValues: ["True"] }
  taints:
    - { key: flotilla.dev/down, effect: NoExecute }
