"""Calls to the API server, in one namespace. Objects are plain JSON."""

import contextlib
import json
from collections.abc import AsyncIterator, Iterator
from typing import Any, Self

import kubernetes.aio  # noqa: F401  # isort: skip  # First, so that a missing extra is named rightly.
import aiohttp

from master_service.adapter.runtime.kubernetes.credentials import Credentials
from master_service.adapter.runtime.kubernetes.settings import KubernetesConfig
from sandward.wire.errors import Reason, Refusal, field_refusal

Object = dict[str, Any]
_CALL_SECONDS = 30
_WATCH_SECONDS = 240
_UNAUTHORIZED = 401
_GROUPS = {"networkpolicies": "apis/networking.k8s.io/v1"}


class Rejected(Refusal):
    """The API server answered, with an error."""

    def __init__(self, status: int, message: str) -> None:
        passing = status in (401, 409, 410, 429) or status >= 500
        super().__init__(
            Reason.BACKEND_UNAVAILABLE if passing else Reason.LAUNCH_FAILED, f"Kubernetes says: {message}"
        )
        self.missing, self.conflict = status == 404, status == 409


class Cluster:
    def __init__(self, credentials: Credentials, namespace: str) -> None:
        self._credentials = credentials
        self._namespace = namespace

    @classmethod
    @contextlib.asynccontextmanager
    async def connected(cls, settings: KubernetesConfig) -> AsyncIterator[Self]:
        async with contextlib.aclosing(Credentials(settings.kubeconfig)) as credentials:
            if not await credentials.api():
                raise field_refusal(
                    "kubernetes.kubeconfig",
                    f"is needed outside a pod, and must be usable: {credentials.problem}",
                )
            yield cls(credentials, settings.namespace)

    async def get(self, path: str, **query: str) -> Object:
        return await self._call("GET", path, None, query)

    async def create(self, kind: str, body: Object) -> Object:
        return await self._call("POST", kind, body, {})

    async def apply(self, kind: str, body: Object) -> None:
        await self._call(
            "PATCH", f"{kind}/{body['metadata']['name']}", body, {"fieldManager": "sandward", "force": "true"}
        )

    async def delete(self, path: str) -> Object | None:
        try:
            return await self._call("DELETE", path, None, {})
        except Rejected as error:
            if not error.missing:
                raise
            return None

    async def watch(self, kind: str, **query: str) -> AsyncIterator[Object]:
        """Events, until the server ends the stream."""
        query |= {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        with _outages():
            async with await self._send("GET", kind, None, query, _WATCH_SECONDS + _CALL_SECONDS) as response:
                pending = b""
                async for chunk in response.content.iter_any():
                    *lines, pending = (pending + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        if event["type"] == "ERROR":
                            raise Rejected(event["object"]["code"], event["object"]["message"])
                        yield event

    async def _call(self, verb: str, path: str, body: Object | None, query: dict[str, str]) -> Object:
        with _outages():
            async with await self._send(verb, path, body, query, _CALL_SECONDS) as response:
                return dict(await response.json())

    async def _send(
        self, verb: str, path: str, body: Object | None, query: dict[str, str], seconds: int
    ) -> Any:
        async def send() -> tuple[Any, int]:
            api, version = await credentials.api(), credentials.version
            request = await api.param_serialize(
                verb,
                f"/{_GROUPS.get(path.partition('/')[0], 'api/v1')}/namespaces/{self._namespace}/{path}",
                query_params=list(query.items()),
                header_params={
                    "Content-Type": "application/apply-patch+yaml" if verb == "PATCH" else "application/json"
                },
                body=body,
                auth_settings=["BearerToken"],
            )
            return (await api.call_api(*request, _request_timeout=seconds)).response, version

        credentials = self._credentials
        response, version = await send()
        if response.status == _UNAUTHORIZED:
            response.close()
            await credentials.renew(version)
            response, _ = await send()
        if response.status == _UNAUTHORIZED:
            credentials.back_off()
            if credentials.problem:
                response.close()
                raise Rejected(_UNAUTHORIZED, f"Unauthorized, and renewing failed: {credentials.problem}")
        if response.status >= 400:
            async with response:
                is_json = response.content_type == "application/json"
                raise Rejected(
                    response.status, (await response.json())["message"] if is_json else response.reason
                )
        return response


@contextlib.contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, OSError) as error:
        problem = f"the Kubernetes API server does not answer ({str(error) or 'it timed out'})"
        raise Refusal(Reason.BACKEND_UNAVAILABLE, problem) from None
