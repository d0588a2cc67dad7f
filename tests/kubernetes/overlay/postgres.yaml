apiVersion: v1
kind: Pod
metadata: {name: postgres, namespace: default, labels: {app: postgres}}
spec:
  containers:
    - name: postgres
      image: local/postgres:15
      env: [{name: POSTGRES_USER, value: sandward}, {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: postgres, key: password}}}]
      readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: postgres, namespace: default}
spec: {selector: {app: postgres}, clusterIP: 10.96.0.10, ports: [{port: 5432}]}
