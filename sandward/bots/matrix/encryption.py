"""End-to-end encryption: the bot's device keys, and each room's.

nio does the cryptography. This drives it, since nio's own loop confirms a sync before the bot has stored it,
and its own sending passes over a room key that failed to reach a device.
"""

import asyncio
import contextlib
import functools
import logging
from typing import Any

import nio

from sandward.bots.matrix.events import EVENT_FIELDS
from sandward.bots.matrix.session import Session
from sandward.bots.platform import PlatformError

logger = logging.getLogger(__name__)


class Encryption:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._client = session.client
        # Whom each room's current key was made for.
        self._readers: dict[str, set[str]] = {}
        self._sharing = asyncio.Lock()

    async def start(self, device: str | None) -> None:
        """Before any room is joined, so that its members find keys to encrypt for."""
        client = self._client
        if not device:
            logger.warning("the token has no device, so encrypted rooms can't be read")
            return
        client.device_id = device
        client.load_store()
        client.olm.add_changed_users({client.user_id})
        known = (await self._session.call(client.keys_query)).device_keys.get(client.user_id, {}).get(device)
        if known and known["keys"].get(f"ed25519:{device}") != client.olm.account.identity_keys["ed25519"]:
            # New keys under its name would break the program that has the old ones.
            logger.warning(
                "device %s has keys that this bot doesn't hold, so encrypted rooms can't be read, and what "
                "it sends there is not encrypted: sign in afresh, and give the bot that token",
                device,
            )
            client.olm = None
            return
        await self._publish_keys()

    async def keep_up(self, sync: Any) -> None:
        """After each sync: replace the one-time keys that were used, and mend broken sessions."""
        client = self._client
        if not client.olm:
            return
        if sync.device_key_count.signed_curve25519 == 0:  # nio takes that for "not told".
            client.olm.uploaded_key_count = 0
        await self._publish_keys()
        async with self._sharing:
            with contextlib.suppress(PlatformError):  # The next sync tries again.
                if client.should_claim_keys:
                    await self._session.call(lambda: client.keys_claim(client.get_users_for_key_claiming()))
                for message in list(client.outgoing_to_device_messages):
                    await self._session.call(functools.partial(client.to_device, message))

    def decrypt(self, room: str, source: dict[str, Any]) -> dict[str, Any] | None:
        """None if its key may yet come. What is not encrypted, or can never be read, is given back."""
        if source.get("type") != "m.room.encrypted" or not self._client.olm:
            return source
        if not isinstance(event := nio.Event.parse_event(source), nio.MegolmEvent):
            return source
        event.room_id = room
        try:
            plain: dict[str, Any] = self._client.decrypt_event(event).source
        except nio.EncryptionError:
            return None
        return plain if plain.keys() >= EVENT_FIELDS else source

    async def covers(self, room: str) -> bool:
        """The homeserver is asked until it says yes, as a sync may be behind."""
        client = self._client
        if not client.olm:
            return False
        if room not in client.encrypted_rooms and await self._session.has_state(room, "m.room.encryption"):
            client.encrypted_rooms.add(room)
            client.store.save_encrypted_rooms({room})
        return room in client.encrypted_rooms

    async def encrypt(self, room: str, kind: str, content: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """For every device of those who are in the room now."""
        client, call = self._client, self._session.call
        async with self._sharing:
            state = client.rooms.setdefault(room, nio.MatrixRoom(room, client.user_id))
            state.encrypted = True
            await call(lambda: client.joined_members(room))
            if self._readers.get(room) != (members := set(state.users)):
                client.olm.add_changed_users(members)
                client.olm.outbound_group_sessions.pop(room, None)
                self._readers[room] = members
            if client.should_query_keys:
                await call(client.keys_query)
            if client.olm.should_share_group_session(room):
                await self._share_key(room)
            encrypted: tuple[str, dict[str, Any]] = client.encrypt(room, kind, content)
            return encrypted

    async def _share_key(self, room: str) -> None:
        client, olm = self._client, self._client.olm
        olm.outbound_group_sessions.pop(room, None)
        if missing := client.get_missing_sessions(room):
            await self._session.call(lambda: client.keys_claim(missing))
        reachable = {
            (user, device.id)
            for user in client.rooms[room].users
            for device in client.device_store.active_user_devices(user)
            if olm.session_store.get(device.curve25519)
        }
        try:
            shared = await self._session.call(
                lambda: client.share_group_session(room, ignore_unverified_devices=True)
            )
        finally:
            client.sharing_session.pop(room, None)  # After a failure, nio would take it for still under way.
        if reachable - shared.users_shared_with:
            olm.outbound_group_sessions.pop(room, None)
            raise PlatformError("the room's key did not reach every device")

    async def _publish_keys(self) -> None:
        client = self._client
        try:
            if client.should_upload_keys:
                await self._session.call(client.keys_upload)
        except PlatformError as error:
            if not error.final:
                raise
            # After a crash or a restore, the homeserver has keys under these numbers. The next ones are free.
            logger.warning("the bot's one-time keys were refused: %s", error)
            client.olm.mark_keys_as_published()
            client.olm.save_account()
