"""Tokens that are derived from the signing key, so that the database never holds one."""

import hmac
import os
import re

from sandward.wire.tokens import lease_token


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

    def session_token(self, key_id: str, expire_time: int) -> str:
        return f"sws_{key_id}_{expire_time}_{self._derive(f'session {key_id} {expire_time}').hex()}"

    def session_in(self, token: str) -> tuple[str, int] | None:
        """Its key's id and when it expires, if the token is one that `session_token` gave."""
        match = re.fullmatch("sws_([0-9a-f]+)_([0-9]{1,12})_[0-9a-f]+", token)
        if match and hmac.compare_digest(token, self.session_token(match[1], int(match[2]))):
            return match[1], int(match[2])
        return None

    def decision_seed(self) -> bytes:
        return self._derive("decisions")

    def authority_seed(self) -> bytes:
        return self._derive("certificates")

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._key, purpose.encode(), "sha256")
