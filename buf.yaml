version: v2
modules:
  - path: protos
  # Copied from the installed googleapis-common-protos by scripts/generate_stubs.py.
  - path: build/googleapis
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC, COMMENT_MESSAGE, COMMENT_ENUM]
  # Methods return the resource itself, as Google's AIPs ask.
  except: [RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE]
  ignore_only:
    # Both of a handler's methods take the one request.
    RPC_REQUEST_STANDARD_NAME: [protos/sandward/escalation/v1/handler.proto]
  ignore: [build/googleapis]
breaking:
  use: [FILE]
