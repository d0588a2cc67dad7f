"""Leases for callers who have no key: to the one file that a signed URL names, or to public ports.

Each is granted in the name of the key that holds the sandbox, so revoking that key ends it.
"""

import hmac
from dataclasses import dataclass
from typing import NamedTuple

from master_service.domain.identity import Key
from master_service.domain.sandbox import MAX_ACTIVE_LEASES, Sandbox, Scope
from master_service.usecase.leases import Grant, Leases
from master_service.usecase.ports.stores import KeyStore
from sandward.wire.boot import home_of
from sandward.wire.e2b import ACCESS_REQUEST_ID, url_signature
from sandward.wire.errors import Reason, Refusal
from sandward.wire.tokens import token_hash

# For how long repeats share a lease, and how long it lasts: its end would cut a transfer or a connection.
_FOR_A_FILE, _FOR_PORTS = (300, 900), (3600, 25 * 3600)
# The rest of a sandbox's leases are for its key's holder.
_MAX_FOR_FILES = MAX_ACTIVE_LEASES * 9 // 10
# A path keeps a lease from every call but those that take one, and so from the interpreter's contexts.
_NO_FILE = "/"
_SCOPES = {"read": Scope.READ, "write": Scope.WRITE}


class SignedFile(NamedTuple):
    path: str
    operation: str
    user: str
    # In Unix seconds, as it was signed. Empty for none.
    expiration: str
    signature: str


@dataclass(frozen=True)
class Keyless:
    leases: Leases
    keys: KeyStore

    async def for_file(self, sandbox_id: str, signed: SignedFile) -> Grant:
        """With no `sandbox_id`, only the signature tells which sandbox is meant."""
        if ":" in signed.user:  # Colons part what is signed, so it could take over the end of a path.
            raise Refusal(Reason.TOKEN_INVALID, "invalid signature")
        now, mint = self.leases.clock(), self.leases.mint
        for held_id, lease_id, key_id in await self.leases.store.requested_as(
            ACCESS_REQUEST_ID, sandbox_id, now
        ):
            expected = url_signature(*signed[:3], mint.lease_token(held_id, lease_id), signed.expiration)
            if (
                hmac.compare_digest(expected.encode(), signed.signature.encode())
                and signed.operation in _SCOPES
            ):
                if signed.expiration and not (signed.expiration.isdecimal() and now < int(signed.expiration)):
                    raise Refusal(Reason.TOKEN_EXPIRED, "signature is already expired")
                path = (
                    signed.path
                    if signed.path.startswith("/")
                    else f"{home_of(signed.user)}/{signed.path.removeprefix('~/')}"
                )
                sandbox = await self.leases.store.get(held_id)
                return await self._grant(sandbox, key_id, _SCOPES[signed.operation], path)
        raise Refusal(Reason.TOKEN_INVALID, "invalid signature")

    async def for_ports(self, sandbox_id: str) -> Grant:
        sandbox, now = await self.leases.store.get(sandbox_id), self.leases.clock()
        if not (sandbox and sandbox.live):
            raise Refusal(Reason.SANDBOX_NOT_FOUND, f"sandbox {sandbox_id!r} was not found")
        holder = next(
            (each for each in sandbox.leases if each.is_active(now) and Scope.EXECUTE in each.scopes), None
        )
        if not (holder and sandbox.plan.policy.public_ports):
            raise Refusal(
                Reason.SCOPE_MISSING, "the sandbox's ports are not public, and need its traffic token"
            )
        return await self._grant(sandbox, holder.key_id, Scope.PORTS, _NO_FILE)

    async def _grant(self, sandbox: Sandbox | None, key_id: str, scope: Scope, path: str) -> Grant:
        key: Key | None = await self.keys.get(key_id)
        if sandbox is None or key is None or key.revoke_time is not None:
            raise Refusal(Reason.TOKEN_REVOKED, "the key that holds the sandbox was revoked")
        now, (shared, ttl) = self.leases.clock(), _FOR_PORTS if scope == Scope.PORTS else _FOR_A_FILE
        if (
            scope != Scope.PORTS
            and sum(bool(each.path) and each.is_active(now) for each in sandbox.leases) >= _MAX_FOR_FILES
        ):
            raise Refusal(
                Reason.TOO_MANY_LEASES, f"{_MAX_FOR_FILES} signed URLs were used in the last {ttl} s"
            )
        request_id = f"keyless {token_hash(f'{now // shared} {scope.name} {path}')}"
        return await self.leases.create(
            key, sandbox.chat_id, [scope], ttl, request_id, path=path, beside=sandbox.id
        )
