# The way in for callers outside the cluster, who have no route to a pod. It has no key of its own.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: sandward}
spec:
  selector: {matchLabels: {app: sandward-gateway}}
  template:
    metadata: {labels: {app: sandward-gateway}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: sandward-server
          imagePullPolicy: IfNotPresent
          args: [gateway, --listen, "0.0.0.0:7480"]
          env:
            - {name: SANDWARD_ADDRESS, value: "master.sandward.svc:7411"}
            - {name: SANDWARD_ALLOW_PLAINTEXT, value: "true"}
          ports: [{name: api, containerPort: 7480}]
          # Not `grpc` probes, which can't do TLS. With --alive, as it goes on relaying to agents while the masters are away.
          readinessProbe:
            exec: {command: [python, /opt/healthy.py, "127.0.0.1:7480", --alive]}
            periodSeconds: 5
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [python, /opt/healthy.py, "127.0.0.1:7480", --alive]}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 3
          resources: {requests: {cpu: 50m, memory: 128Mi}}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: sandward}
spec:
  selector: {app: sandward-gateway}
  ports: [{name: api, port: 7480}]
