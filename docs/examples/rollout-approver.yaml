# Lets the service account `approver` approve, abort, retry and promote the rollouts in `default`. It cannot edit a workload.
apiVersion: v1
kind: ServiceAccount
metadata: { name: approver, namespace: default }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: approve-rollouts, namespace: default }
rules:
  - apiGroups: [flotilla.dev]
    resources: [workloadrollouts]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: approve-rollouts, namespace: default }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: approve-rollouts }
subjects:
  - { kind: ServiceAccount, name: approver, namespace: default }
