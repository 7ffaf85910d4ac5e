# Three servers on one PostgreSQL database. The image is yours to build: any that has `writ` on its PATH, the C library
# that it was built against, `sleep`, and the system's certificate authorities.
# Put an ingress that provides TLS in front of the service. Before you apply this file, run:
#   kubectl create secret generic writ --from-literal=WRIT_STORE=postgres://... \
#     --from-literal=WRIT_MASTER_KEY="$(openssl rand -hex 32)"
# Then run commands with: kubectl exec deploy/writ -- writ status
apiVersion: apps/v1
kind: Deployment
metadata:
  name: writ
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: writ}
  template:
    metadata:
      labels: {app: writ}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause below, and then the longest time limit of any skill.
      terminationGracePeriodSeconds: 330
      containers:
        - name: writ
          image: writ
          command: [writ, serve, --log-format, json]
          envFrom:
            - secretRef: {name: writ}
          env:
            - {name: WRIT_HOME, value: /home/writ/home}
            - {name: WRIT_PUBLIC_URL, value: "https://agents.example.com"}
            - {name: WRIT_LISTEN, value: "0.0.0.0:7420"}
            - {name: WRIT_ADMIN_LISTEN, value: "0.0.0.0:8420"}
            - {name: WRIT_BEHIND_TLS_PROXY, value: "true"}
            - {name: WRIT_TRUSTED_PROXIES, value: "10.0.0.0/8"}
          readinessProbe:
            httpGet: {path: /readyz, port: 8420}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: 8420}
          lifecycle:
            # So that the pod has left the service before it closes its listener.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/writ}
      volumes:
        - {name: home, emptyDir: {}}
---
# The admin port is left out on purpose.
apiVersion: v1
kind: Service
metadata:
  name: writ
spec:
  selector: {app: writ}
  ports:
    - {name: a2a, port: 80, targetPort: 7420}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: writ
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: writ}
