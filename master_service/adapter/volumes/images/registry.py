"""An image in a registry. oras answers the registry's challenges, and requests makes the calls. Blocks."""

import contextlib
import hashlib
import ipaddress
import os
import ssl
from collections.abc import Callable, Iterator
from typing import IO, Any

import oras.auth
import requests
import urllib3

from master_service.adapter.volumes.images import manifests
from master_service.adapter.volumes.images.manifests import MAX_DOCUMENT_BYTES, Blob, Found, Manifest
from sandward.wire.errors import Reason, Refusal
from sandward.wire.image_sources import DOCKER_HUB, Reference

_ACCEPTED = (
    manifests.MANIFEST,
    manifests.INDEX,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_SILENCE_SECONDS, _CHUNK_BYTES, _TRIES = 30, 256 * 1024, 3
_NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)


class _Session(requests.Session):
    """It takes the master's proxies and authorities, but not its ~/.netrc, which is no tenant's."""

    def __init__(self, host: str, parent_proxy: str | None) -> None:
        super().__init__()
        self.trust_env = False
        self._parent_proxy = parent_proxy
        own = f"/etc/docker/certs.d/{host}/ca.crt"
        self.verify = own if os.path.exists(own) else ssl.get_default_verify_paths().cafile or True

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        url = request.url or ""
        proxies = (
            {"all": self._parent_proxy} if self._parent_proxy else requests.utils.get_environ_proxies(url)
        )
        options |= {"timeout": _SILENCE_SECONDS, "proxies": {} if _is_loopback(url) else proxies}
        return super().send(request, **options)


class Registry:
    def __init__(self, reference: Reference, login: tuple[str, str] | None, parent_proxy: str | None) -> None:
        self._reference, self._login = reference, login
        self._session = _Session(reference.host, parent_proxy)
        self._base = "https://" + ("registry-1.docker.io" if reference.host == DOCKER_HUB else reference.host)
        self._authorization: dict[str, str] = {}

    def find(self) -> Found:
        wanted = self._reference.digest or self._reference.tag
        with self._explained():
            try:
                data = self._read("manifests", wanted)
            except requests.exceptions.SSLError:
                if not _is_loopback(self._base):
                    raise
                self._base = f"http://{self._reference.host}"  # As Docker allows, on this machine alone.
                data = self._read("manifests", wanted)
            if self._reference.digest:
                manifests.check_digest("the manifest", wanted, hashlib.sha256(data).hexdigest())
            return manifests.follow(manifests.parsed(Manifest, data, "the manifest"), self._read)

    def copy(self, blob: Blob, part: IO[bytes], note: Callable[[], None]) -> None:
        with self._explained():
            for tries_left in reversed(range(_TRIES)):
                with contextlib.suppress(*_NETWORK_ERRORS if tries_left else ()):
                    self._copy_rest(blob, part, note)
                    break

    def _copy_rest(self, blob: Blob, part: IO[bytes], note: Callable[[], None]) -> None:
        rest = {"Range": f"bytes={part.tell()}-"} if part.tell() else {}
        with self._get("blobs", blob.digest, rest | {"Accept-Encoding": "identity"}) as answer:
            if answer.status_code != requests.codes.partial_content:
                part.truncate(part.seek(0))
            while part.tell() <= blob.size and (chunk := answer.raw.read1(_CHUNK_BYTES)):
                part.write(chunk)
                note()

    def _read(self, kind: str, name: str) -> bytes:
        with self._get(kind, name, {"Accept": ", ".join(_ACCEPTED)}) as answer:
            return bytes(answer.raw.read(MAX_DOCUMENT_BYTES + 1, decode_content=True))

    def _get(self, kind: str, name: str, headers: dict[str, str]) -> requests.Response:
        host, repository, *_ = self._reference
        url = f"{self._base}/v2/{repository}/{kind}/{name}"
        answer = self._session.get(url, headers=headers | self._authorization, stream=True)
        # A challenge from a place that it redirects to must not get the login.
        if answer.status_code == requests.codes.unauthorized and not answer.history and self._log_in(answer):
            answer.close()
            answer = self._session.get(url, headers=headers | self._authorization, stream=True)
        if answer.ok:
            return answer
        answer.close()
        if answer.status_code in (requests.codes.unauthorized, requests.codes.forbidden):
            who = f"the login of {self._login[0]!r}" if self._login else "a pull with no login"
            problem = (
                f"{host} refused {who} for {repository} (unauthorized); check the name, or `docker login`"
            )
            raise Refusal(Reason.LOGIN_REFUSED, problem)
        if answer.status_code == requests.codes.not_found:
            raise Refusal(Reason.IMAGE_NOT_FOUND, f"{host} has no {repository} {name}: not found")
        raise Refusal(
            Reason.REGISTRY_UNAVAILABLE, f"{host} answered {answer.status_code} for {repository} {name}"
        )

    def _log_in(self, challenge: requests.Response) -> bool:
        said = challenge.headers.get("WWW-Authenticate", "")
        is_basic = said.lower().startswith("basic")
        if (is_basic and not self._login) or "realm=" not in said:
            return False
        realm = oras.auth.utils.parse_auth_header(said).realm or ""
        if (
            self._login
            and realm.startswith("http:")
            and not (_is_loopback(realm) and _is_loopback(self._base))
        ):
            raise Refusal(Reason.LOGIN_REFUSED, f"{self._reference.host} asks for the login over plain HTTP")
        kind = "basic" if is_basic else "token"
        backend = oras.auth.get_auth_backend(kind, self._session, tls_verify=self._session.verify)
        if self._login:
            backend.set_basic_auth(*self._login)
        self._authorization, answered = backend.authenticate_request(challenge, {})
        return bool(answered)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _NETWORK_ERRORS as error:
            cause: BaseException = error
            while deeper := cause.__cause__ or cause.__context__:
                cause = deeper
            problem = f"{self._reference.host} can't be reached, or broke off: {str(cause)[:300]}"
            raise Refusal(Reason.REGISTRY_UNAVAILABLE, problem) from None


def _is_loopback(url: str) -> bool:
    host = urllib3.util.parse_url(url).host or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"
