# docs/deployment.md says what to set, and which secret to make first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespaces.yaml, access.yaml, master.yaml, gateway.yaml]
configMapGenerator:
  - {name: sandward, namespace: sandward, files: [config.yaml]}
