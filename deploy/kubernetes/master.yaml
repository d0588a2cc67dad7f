apiVersion: apps/v1
kind: Deployment
metadata: {name: master, namespace: sandward}
spec:
  replicas: 2
  selector: {matchLabels: {app: sandward-master}}
  template:
    metadata: {labels: {app: sandward-master}}
    spec:
      serviceAccountName: master
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: sandward-master}}
      containers:
        - name: master
          image: sandward-server
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/sandward/config.yaml]
          env:
            # A replica keeps nothing there that it would miss.
            - {name: SANDWARD_HOME, value: /tmp/sandward}
            - {name: SANDWARD_API_TOKEN, valueFrom: {secretKeyRef: {name: sandward, key: api-token}}}
            - {name: SANDWARD_SIGNING_KEY, valueFrom: {secretKeyRef: {name: sandward, key: signing-key}}}
            - {name: SANDWARD_DATABASE_URL, valueFrom: {secretKeyRef: {name: sandward, key: database-url}}}
          ports: [{name: grpc, containerPort: 7411}]
          # Not `grpc` probes, which can't do TLS. With --alive, NOT_SERVING passes: a restart brings no database back.
          startupProbe:
            exec: {command: [python, /opt/healthy.py, "127.0.0.1:7411", --alive]}
            periodSeconds: 3
            timeoutSeconds: 10
            failureThreshold: 60
          readinessProbe:
            exec: {command: [python, /opt/healthy.py, "127.0.0.1:7411"]}
            periodSeconds: 5
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [python, /opt/healthy.py, "127.0.0.1:7411", --alive]}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 3
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sandward}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: sandward}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: master, namespace: sandward}
spec:
  selector: {app: sandward-master}
  ports: [{name: grpc, port: 7411}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: master, namespace: sandward}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: sandward-master}}
