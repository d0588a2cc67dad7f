"""Makes, resumes and deletes sessions."""

import uuid
from typing import Literal, Unpack

from agents.sandbox import Manifest
from agents.sandbox.session import (
    BaseSandboxClient,
    BaseSandboxClientOptions,
    Dependencies,
    Instrumentation,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot

from sandward.frameworks.holding import Holder, Settings, uninterrupted
from sandward.frameworks.openai_agents.session import SandwardSession, SandwardSessionState

_FRAMEWORK = "openai-agents"


class SandwardSandboxOptions(BaseSandboxClientOptions):
    type: Literal["sandward"] = "sandward"
    exposed_ports: tuple[int, ...] = ()


class SandwardSandboxClient(BaseSandboxClient[SandwardSandboxOptions | None]):
    """The key and the policy stay here, and never go into a session's saved state."""

    backend_id = "sandward"
    supports_default_options = True

    def __init__(
        self,
        *,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        self._instrumentation = instrumentation
        self._dependencies = dependencies
        self._settings = settings

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: SandwardSandboxOptions | None = None,
    ) -> SandboxSession:
        session_id = uuid.uuid4()
        state = SandwardSessionState(
            session_id=session_id,
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            exposed_ports=options.exposed_ports if options else (),
        )
        return self._session(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, SandwardSessionState):
            raise TypeError(f"the state is of a {state.type} session, not of Sandward's")
        state.assert_path_grants_rebound()
        return self._session(state)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        if not isinstance(inner := session._inner, SandwardSession):
            raise TypeError("the session is not Sandward's")
        await uninterrupted(inner.destroy())
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, SandwardSessionState)

    def _session(self, state: SandwardSessionState) -> SandboxSession:
        if any(grant.host_path for grant in state.manifest.extra_path_grants):
            raise ValueError("a path grant's host_path is not supported: show the folder in the policy")
        holder = Holder(_FRAMEWORK, f"{_FRAMEWORK}-{state.session_id.hex}", self._settings)
        return self._wrap_session(SandwardSession(state, holder), instrumentation=self._instrumentation)
