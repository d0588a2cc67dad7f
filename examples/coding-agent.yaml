# coding-agent.yaml
tenants:
  default:
    profiles:
      default:
        environment: {OPENAI_API_KEY: held-by-the-proxy}    # agents refuse to start with no key
        network:
          mode: allowlist
          upstreams:
            - name: openai                                  # sets OPENAI_BASE_URL in the sandbox
              url: https://api.openai.com/v1
              header: "Authorization: Bearer ${OPENAI_API_KEY}"
              ask: []                                       # no request to the model needs a person
