# An edit of the Deployment in web.yaml reaches member1 first, and the other clusters after an approval.
apiVersion: flotilla.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: web
  namespace: default
spec:
  resourceSelectors:
    - { apiVersion: apps/v1, kind: Deployment, name: web }
  stages:
    - name: canary
      clusterAffinity: { clusterNames: [member1] }
      soakDuration: 1s # Short, for the tour. Use minutes in production, such as 10m.
    - name: rest
      requireApproval: true
