listen: ["0.0.0.0:7411"]
allow_plaintext: true
# This cluster doesn't enforce it, and so no test shows that a pod is cut off.
kubernetes: {enforces_network_policy: true}
tenants:
  default: {profiles: {default: {commands: {mode: unchecked}}}}
  gated: {}
  limited: {quotas: {sandboxes: 3, open_tasks: 5}}
