"""The Kubernetes backend: a pod for each sandbox, and a volume claim for each chat."""
