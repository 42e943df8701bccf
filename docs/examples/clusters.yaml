# Three clusters as a control plane would describe them, to plan with no control plane at all:
#   flotilla plan -f docs/examples/clusters.yaml -f docs/examples/web.yaml --fail-cluster member1
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata:
  name: member1
spec:
  syncMode: Push
  region: east
status:
  conditions: [{ type: Ready, status: "True" }]
  apiEnablements:
    - { groupVersion: apps/v1, resources: [{ name: deployments, kind: Deployment }] }
  resourceSummary:
    allocatable: { cpu: "64", memory: 256Gi, pods: "1000" }
---
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata:
  name: member2
spec:
  syncMode: Push
  region: east
status:
  conditions: [{ type: Ready, status: "True" }]
  apiEnablements:
    - { groupVersion: apps/v1, resources: [{ name: deployments, kind: Deployment }] }
  resourceSummary:
    allocatable: { cpu: "64", memory: 256Gi, pods: "1000" }
---
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata:
  name: member3
spec:
  syncMode: Push
  region: west
status:
  conditions: [{ type: Ready, status: "True" }]
  apiEnablements:
    - { groupVersion: apps/v1, resources: [{ name: deployments, kind: Deployment }] }
  resourceSummary:
    allocatable: { cpu: "64", memory: 256Gi, pods: "1000" }
