# For each control plane. `flotilla` is the functions' identity; `flotilla-relay` writes only the heartbeat.
apiVersion: v1
kind: ServiceAccount
metadata: { name: flotilla, namespace: karmada-system }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: flotilla-relay, namespace: karmada-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: flotilla-observe }
rules:
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings, clusterresourcebindings, works]
    verbs: [get, list, watch]
  - apiGroups: [policy.karmada.io]
    resources:
      [propagationpolicies, clusterpropagationpolicies, overridepolicies, clusteroverridepolicies, clustertaintpolicies]
    verbs: [get, list, watch]
  - apiGroups: [config.karmada.io]
    resources: [resourceinterpretercustomizations, resourceinterpreterwebhookconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [flotilla.dev]
    resources: [rolloutpolicies, clusterrolloutpolicies, workloadrollouts, clusterworkloadrollouts]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattributesclasses]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  # To disable a webhook whose Service is propagated, on a control plane that has no nodes.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: flotilla-observe }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-observe }
subjects:
  - { kind: ServiceAccount, name: flotilla, namespace: karmada-system }
  - { kind: ServiceAccount, name: flotilla-relay, namespace: karmada-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: flotilla-member-credentials, namespace: karmada-cluster }
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: flotilla-member-credentials, namespace: karmada-cluster }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-member-credentials }
subjects:
  - { kind: ServiceAccount, name: flotilla, namespace: karmada-system }
  - { kind: ServiceAccount, name: flotilla-relay, namespace: karmada-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: flotilla-reconcile }
rules:
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [update, patch]
  - apiGroups: [cluster.karmada.io]
    resources: [clusters/status]
    verbs: [update]
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings, clusterresourcebindings]
    verbs: [create, update, delete]
  - apiGroups: [work.karmada.io]
    resources: [works]
    verbs: [create, update, patch, delete]
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings/status, clusterresourcebindings/status, works/status]
    verbs: [update]
  - apiGroups: [policy.karmada.io]
    resources:
      [propagationpolicies, clusterpropagationpolicies, overridepolicies, clusteroverridepolicies, clustertaintpolicies]
    verbs: [update]
  - apiGroups: [flotilla.dev]
    resources: [rolloutpolicies, clusterrolloutpolicies]
    verbs: [update]
  - apiGroups: [flotilla.dev]
    resources: [workloadrollouts, clusterworkloadrollouts]
    verbs: [create, update, delete]
  - apiGroups: [flotilla.dev]
    resources: [workloadrollouts/status, clusterworkloadrollouts/status]
    verbs: [update]
  # A revision may hold a Secret's data, so the relay has no access to it.
  - apiGroups: [flotilla.dev]
    resources: [workloadrevisions, clusterworkloadrevisions]
    verbs: [get, create, update, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [update]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattributesclasses]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [namespaces/finalize]
    verbs: [update]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: flotilla-reconcile }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-reconcile }
subjects:
  - { kind: ServiceAccount, name: flotilla, namespace: karmada-system }
---
# The state of the eviction rate limiter is stored on a Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: flotilla-eviction-rate, namespace: karmada-system }
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [flotilla-eviction]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: flotilla-eviction-rate, namespace: karmada-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-eviction-rate }
subjects:
  - { kind: ServiceAccount, name: flotilla, namespace: karmada-system }
---
# One Lease for each object with an announced bad state. RBAC cannot match a prefix of their names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: flotilla-record-incidents, namespace: karmada-system }
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: flotilla-record-incidents, namespace: karmada-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-record-incidents }
subjects:
  - { kind: ServiceAccount, name: flotilla, namespace: karmada-system }
---
# `flotilla status` reads this Lease to determine whether the plane is served.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: flotilla-heartbeat, namespace: karmada-system }
rules:
  # A server-side apply creates it. Unlike a POST, that request has a name that RBAC can match.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [flotilla-heartbeat]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: flotilla-heartbeat, namespace: karmada-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-heartbeat }
subjects:
  - { kind: ServiceAccount, name: flotilla, namespace: karmada-system }
  - { kind: ServiceAccount, name: flotilla-relay, namespace: karmada-system }
---
# A Cluster's Secret and Lease are deleted with the Cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: flotilla-remove-members, namespace: karmada-cluster }
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: flotilla-remove-members, namespace: karmada-cluster }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-remove-members }
subjects:
  - { kind: ServiceAccount, name: flotilla, namespace: karmada-system }
