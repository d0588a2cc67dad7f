"""KeyService's methods, and signing a browser in."""

from collections.abc import Iterable

from sandward.client.connection import Connection, enum_values
from sandward.master.v1 import key_pb2 as pb
from sandward.master.v1 import session_pb2


class KeyMethods:
    _master: Connection

    async def create_key(self, name: str, roles: Iterable[str], *, tenant: str = "") -> pb.Key:
        """Roles are service, operator, admin, viewer and reviewer. The answer has the token's only copy."""
        request = pb.CreateKeyRequest(name=name, roles=enum_values(pb.Role, roles), tenant=tenant)
        return await self._master.call("CreateKey", request, pb.Key)

    async def list_keys(self, *, tenant: str = "", show_revoked: bool = False) -> list[pb.Key]:
        request = pb.ListKeysRequest(tenant=tenant, show_revoked=show_revoked)
        pages = self._master.pages("ListKeys", request, pb.ListKeysResponse)
        return [key async for page in pages for key in page.keys]

    async def revoke_key(self, key_id: str) -> pb.Key:
        return await self._master.call("RevokeKey", pb.RevokeKeyRequest(key_id=key_id), pb.Key)

    async def create_sign_in_code(self) -> session_pb2.SignInCode:
        """For a link to the web console, /console/#/sign-in/CODE, that signs in as this client's key."""
        request = session_pb2.CreateSignInCodeRequest()
        return await self._master.call("CreateSignInCode", request, session_pb2.SignInCode)
