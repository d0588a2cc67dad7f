# The config of `make up`. docs/configuration.md lists the keys; docker-compose.yml sets some of them.
leases: {default_ttl: 15m}
