# The relay, for the AWS stack. Apply it with rbac/host.yaml; see docs/aws.md.
# Its AWS credentials come from an EKS Pod Identity association with the stack's RelayRoleArn.
apiVersion: apps/v1
kind: Deployment
metadata: { name: flotilla-relay, namespace: karmada-system }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: flotilla-relay }
  template:
    metadata:
      labels: { app.kubernetes.io/name: flotilla-relay }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      serviceAccountName: flotilla-relay
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: flotilla-relay }
      containers:
        - name: flotilla
          # Build and push an image from the Dockerfile, and set its reference here.
          image: registry.example/flotilla:0.1.0
          args:
            - relay
            - --stage=prod
            - --region=us-east-1
            - --reload-period=15s
            - --leader-elect
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
          ports:
            - { name: metrics, containerPort: 8080 }
            - { name: probes, containerPort: 8081 }
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
