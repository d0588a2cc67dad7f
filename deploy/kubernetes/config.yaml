listen: ["0.0.0.0:7411"]
# Inside the cluster. Set `tls`, or end TLS at an ingress, before anything outside can reach it.
allow_plaintext: true
kubernetes:
  image: sandward-agent
  # Until this is true, only a policy with `network: {mode: open}` is accepted.
  enforces_network_policy: false
