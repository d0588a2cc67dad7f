"""Tokens that are derived from the signing key, so that the database never holds one."""

import hmac
import os

from sandward.wire.tokens import lease_token

SESSION_PREFIX = "sws_"


def new_api_token() -> str:
    return "swk_" + os.urandom(24).hex()


class TokenMint:
    def __init__(self, signing_key: str) -> None:
        self._key = signing_key.encode()
        # Tells one signing key from another, and gives neither away.
        self.fingerprint = self._derive("fingerprint")[:4].hex()

    def lease_token(self, sandbox_id: str, lease_id: str) -> str:
        return lease_token(sandbox_id, lease_id, self._derive(f"lease {sandbox_id} {lease_id}").hex())

    def control_token(self, sandbox_id: str) -> str:
        return "swc_" + self._derive(f"control {sandbox_id}").hex()

    def handler_token(self, tenant: str) -> str:
        return "swk_" + self._derive(f"handlers {tenant}").hex()

    def link_signature(self, claims: str) -> str:
        return self._derive(f"link {claims}").hex()

    def decision_seed(self) -> bytes:
        return self._derive("decisions")

    def authority_seed(self) -> bytes:
        return self._derive("certificates")

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._key, purpose.encode(), "sha256")
