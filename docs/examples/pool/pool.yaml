apiVersion: example.com/v1
kind: Pool
metadata: { name: workers, namespace: default }
spec:
  size: 6
  template:
    spec:
      containers:
        - name: worker
          image: nginx
          envFrom: [{ secretRef: { name: login } }]
          resources: { requests: { cpu: 250m } }
status: { ready: 5 }
