apiVersion: v1
kind: Namespace
metadata:
  name: sandward
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Apart, so that the right to create pods reaches none of the master's secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: sandward-sandboxes
  # An agent starts as root. `virtualized` needs two capabilities more, and so `privileged` here.
  labels: {pod-security.kubernetes.io/enforce: baseline}
