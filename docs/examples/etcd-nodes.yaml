# Two masters, an arbiter and a worker, cut down from `kubectl get nodes -o yaml`, for `flotilla etcd check --file`.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: arbiter
      labels: { node-role.kubernetes.io/arbiter: "" }
    status:
      addresses: [{ type: InternalIP, address: 192.0.2.3 }]
      conditions: [{ type: Ready, status: "True" }]
  - apiVersion: v1
    kind: Node
    metadata:
      name: master-1
      labels: { node-role.kubernetes.io/master: "" }
    status:
      addresses: [{ type: InternalIP, address: 192.0.2.1 }]
      conditions: [{ type: Ready, status: "True" }]
  - apiVersion: v1
    kind: Node
    metadata:
      name: master-2
      labels: { node-role.kubernetes.io/master: "" }
    status:
      addresses: [{ type: InternalIP, address: 192.0.2.2 }]
      conditions: [{ type: Ready, status: "True" }, { type: DiskPressure, status: "True" }]
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker
    status:
      addresses: [{ type: InternalIP, address: 192.0.2.4 }]
      conditions: [{ type: Ready, status: "True" }]
