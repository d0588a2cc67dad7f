version: v2
modules:
  - path: protos
  # Copied from the installed googleapis-common-protos by scripts/generate_stubs.py.
  - path: build/googleapis
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC, COMMENT_MESSAGE, COMMENT_ENUM]
  # Methods return the resource itself, as Google's AIPs ask.
  except: [RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE]
  ignore: [build/googleapis]
breaking:
  use: [FILE]
