# The config of docker-compose's `bot` profile. docs/bots.md lists the keys.
gateway: gateway:7480
metrics_listen: 0.0.0.0:9464
# The bot won't start until someone may use it.
users: []
# operators: {chat: -1009876543210, users: [7654321]}
