# The config of `make up`. docs/configuration.md lists the keys; docker-compose.yml sets some of them.
leases: {default_ttl: 15m}
# For the `prometheus` profile. The port is not published.
metrics_listen: 0.0.0.0:9464
# With MODEL_API_KEY in .env:
# escalation:
#   agents:
#     assistant: {kind: model, base_url: "https://models.example.com/v1", model: my-model, api_key_env: MODEL_API_KEY}
#   chains:
#     default: [assistant]
