# Two replicas of ardgate behind one Service. See docs/gateway.md.
#
#   kubectl create namespace agents
#   kubectl -n agents create secret generic ardgate --from-literal=token="$(openssl rand -hex 32)"
#   kubectl apply -f ardgate.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: ardgate
  namespace: agents
data:
  # A change to this file needs a restart. One to the policy does not.
  ardgate.yaml: |
    sources: [acme.example]
    policy: policy.yaml
    listen: ":8080"
    public-url: http://ardgate.agents.svc
  policy.yaml: |
    version: 1
    rules:
      - name: vendors
        match:
          publisher: [acme.example]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ardgate
  namespace: agents
spec:
  replicas: 2
  selector:
    matchLabels: {app: ardgate}
  template:
    metadata:
      labels: {app: ardgate}
    spec:
      automountServiceAccountToken: false
      # Five seconds for the Service to drop the pod, and 25 for calls to finish.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ardgate
          image: registry.example/ardgate:1
          args: [--config, /etc/ardgate/ardgate.yaml]
          env:
            - name: ARDGATE_TOKEN
              valueFrom:
                secretKeyRef: {name: ardgate, key: token}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Mount the whole folder. A file mounted with subPath is never updated.
          volumeMounts:
            - {name: config, mountPath: /etc/ardgate, readOnly: true}
      volumes:
        - name: config
          configMap: {name: ardgate}
---
apiVersion: v1
kind: Service
metadata:
  name: ardgate
  namespace: agents
spec:
  selector: {app: ardgate}
  ports:
    - {name: http, port: 80, targetPort: http}
