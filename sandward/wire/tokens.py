"""The shape of bearer tokens, and how they are stored."""

import hashlib
import re

# Put before an API key, it gives up all of that key's rights but the service role's.
AS_SERVICE = "service:"
_LEASE_TOKEN = re.compile(r"swl_([0-9a-f]+)_([0-9a-f]+)_[0-9a-f]+")


def token_hash(token: str) -> str:
    # Tokens are long and random, so a fast hash is enough.
    return hashlib.sha256(token.encode()).hexdigest()


def spelled_for_e2b(api_key: str) -> str:
    """Some versions of E2B's SDKs take only this prefix."""
    return re.sub("^swk_", "e2b_", api_key)


def usual_spellings(token: str) -> list[str]:
    return [token, "swk_" + token.removeprefix("e2b_")] if token.startswith("e2b_") else [token]


def lease_token(sandbox_id: str, lease_id: str, secret: str) -> str:
    return f"swl_{sandbox_id}_{lease_id}_{secret}"


def claimed_sandbox_id(token: str) -> str | None:
    """The sandbox that a lease token says it is for. This proves nothing."""
    match = _LEASE_TOKEN.fullmatch(token)
    return match[1] if match else None
