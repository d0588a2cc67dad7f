"""What the gateway's E2B endpoint and the master must agree on."""

import base64
import hashlib

DEFAULT_TEMPLATES = ("base", "code-interpreter-v1")
# The one label that a lease for a file or for ports may read.
SETTINGS_LABEL = "sandward.e2b.settings"
# The request_id of the lease whose token E2B's SDKs hold, and sign URLs with.
ACCESS_REQUEST_ID = "e2b"


def url_signature(path: str, operation: str, user: str, token: str, expiration: str) -> str:
    signed = ":".join([path, operation, user, token, *filter(None, [expiration])])
    return "v1_" + base64.b64encode(hashlib.sha256(signed.encode()).digest()).decode().rstrip("=")
