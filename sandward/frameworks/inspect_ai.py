"""Inspect's sandbox type `sandward`. Its config is the path of a policy file, by default sandward.yaml.

Inspect finds this module by its entry point. Each sample gets a chat of its own.
"""

import contextlib
import errno
import shlex
from collections.abc import AsyncIterator
from pathlib import Path
from typing import ClassVar, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from sandward.client import SandwardError
from sandward.frameworks.calls import builtin_errors, run
from sandward.frameworks.holding import Holder, connect, is_chat_of, new_chat, uninterrupted

_FRAMEWORK = "inspect"


@sandboxenv(name="sandward")
class SandwardEnvironment(SandboxEnvironment):
    # Inspect calls class methods, so what is left for `task_cleanup` has no other home.
    _live: ClassVar[set["SandwardEnvironment"]] = set()

    def __init__(self, policy_file: str | None) -> None:
        super().__init__()
        self._policy_file = policy_file
        policy = Path(policy_file) if policy_file else None
        self._holder = Holder(_FRAMEWORK, new_chat(_FRAMEWORK), {"policy": policy})

    @property
    def chat_id(self) -> str:
        """For the SDK and the command line, as in `sandward checkpoints CHAT`."""
        return self._holder.chat_id

    @classmethod
    def config_files(cls) -> list[str]:
        return ["sandward.yaml"]

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if not isinstance(config, str | None):
            raise ValueError(f"sandward's config is the path of a policy file, not a {type(config).__name__}")
        environment = cls(config)
        try:
            await uninterrupted(environment._holder.create())
        except BaseException:
            with contextlib.suppress(SandwardError):
                await environment._destroy()
            raise
        cls._live.add(environment)
        return {"default": environment}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for each in environments.values():
            await each.as_type(cls)._destroy()

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        for each in [each for each in cls._live if each._policy_file == config]:
            if cleanup:
                await each._destroy()
            else:
                cls._live.discard(each)
                await each._holder.release(linger=True)
                print(f"Kept {each.chat_id}. To remove it: inspect sandbox cleanup sandward {each.chat_id}")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        """With no id it spares live sandboxes, which may be another eval's."""
        if id and not is_chat_of(_FRAMEWORK, id):
            raise ValueError(f"{id} is not a chat that Inspect made")
        if id:
            await Holder(_FRAMEWORK, id, {}).destroy()
            return
        async with connect({}) as client:
            kept = {each.chat_id for each in await client.list_workspaces()}
            for chat_id in kept - {each.chat_id for each in await client.list_sandboxes()}:
                if is_chat_of(_FRAMEWORK, chat_id):
                    await client.delete_workspace(chat_id, allow_missing=True)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        async with self._inspects_errors():
            done = await run(
                self._holder.sandbox,
                cmd,
                SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
                stdin=input or b"",
                cwd=cwd or "",
                env=env,
                user=user or "",
                timeout=timeout or None,
            )
        stdout, stderr, message = done.text, done.stderr.decode(errors="replace"), done.action.result.message
        if done.missing_bytes:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, stdout + stderr)
        if done.outcome == "timed_out":
            raise SandboxTimeoutError(message, stdout + stderr, reason="command")
        if done.outcome == "failed_to_start" and done.exit_code == 126:
            raise PermissionError(errno.EACCES, message)
        return ExecResult(done.exit_code == 0, done.exit_code, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        async with self._inspects_errors(file):
            await self._check_file_user(user)
            await self._holder.sandbox.files.write(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        async with self._inspects_errors(file):
            await self._check_file_user(user)
            content = await self._holder.sandbox.files.read(file, limit=limit + 1)
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        words = ["sandward", "exec", self.chat_id, *(["--user", user] if user else []), "--tty"]
        return SandboxConnection(type="sandward", command=shlex.join(words))

    async def _check_file_user(self, user: str | None) -> None:
        """No user can keep a file from another, so a check of a third user's rights would always pass."""
        if user is None or (
            user in ("root", "0") and self._holder.sandbox.info.policy.filesystem.writable_root
        ):
            return
        own = await self._holder.sandbox.complete(["sh", "-c", "id -u; id -un"])
        if user not in own.text.split():
            raise SandboxUserUnsupportedError(f"Sandward can't hold a file call to the rights of {user}")

    async def _destroy(self) -> None:
        self._live.discard(self)
        await uninterrupted(self._holder.destroy())

    @contextlib.asynccontextmanager
    async def _inspects_errors(self, file: str | None = None) -> AsyncIterator[None]:
        try:
            with builtin_errors():
                yield
        except OSError as error:
            error.filename = file  # Inspect tells the model the name from here.
            raise
        except (SandwardError, ValueError) as error:
            refusal = error.__cause__ if isinstance(error, ValueError) else error
            if isinstance(refusal, SandwardError) and refusal.metadata.get("field") == "user":
                raise SandboxUserUnsupportedError(str(error)) from error
            if isinstance(error, SandwardError) and await self._holder.is_gone():
                raise SandboxUnavailableError(str(error)) from error
            raise
