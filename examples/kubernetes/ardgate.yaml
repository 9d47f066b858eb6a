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
    state: /var/lib/ardgate/state.json
    listen: ":8080"
    public-url: http://ardgate.agents.svc
  policy.yaml: |
    version: 1
    rules:
      - name: vendors
        match:
          publisher: [acme.example]
---
# Each replica keeps a volume, and with it the keys, withdrawals and evidence that it has seen.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ardgate
  namespace: agents
spec:
  replicas: 2
  serviceName: ardgate
  podManagementPolicy: Parallel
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
        fsGroup: 65532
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
            - {name: state, mountPath: /var/lib/ardgate}
      volumes:
        - name: config
          configMap: {name: ardgate}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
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
