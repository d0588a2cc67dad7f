# deploy/kubernetes as it is, with a database, and with fixed addresses, as the cluster has no DNS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../deploy/kubernetes, postgres.yaml]
configMapGenerator:
  - {name: sandward, namespace: sandward, behavior: replace, files: [config.yaml]}
patches:
  - patch: "{apiVersion: v1, kind: Service, metadata: {name: master, namespace: sandward}, spec: {clusterIP: 10.96.0.11}}"
  - patch: "{apiVersion: v1, kind: Service, metadata: {name: gateway, namespace: sandward}, spec: {clusterIP: 10.96.0.12}}"
  - target: {kind: Deployment, name: gateway}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/env/0/value, value: "10.96.0.11:7411"}
