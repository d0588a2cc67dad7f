"""One sandbox's proxy. Its arguments are its listening socket and its spool; its rules come on stdin.

With no spool, the socket brings requests to fork a proxy: see forking.py.

A proxy outlives the installation that started it, so it loads all that it will need before it serves.
"""

import asyncio
import importlib
import json
import socket
import sys
from pathlib import Path

from master_service.adapter.egress.forking import serve_forks
from master_service.adapter.egress.parent_proxy import ParentProxy
from master_service.adapter.egress.proxy import Proxy, tls_context
from master_service.adapter.egress.routing import Router
from master_service.adapter.egress.spool import Spool
from master_service.domain.destinations import Upstream

# The standard library would import these when it first resolves a name.
_LATE_IMPORTS = ("concurrent.futures.thread", "encodings.idna")


def _load_for_asking() -> None:
    """Other proxies can do without protobuf."""
    from sandward.wire.decisions import DecisionSigner

    importlib.import_module("master_service.adapter.egress.holding")
    DecisionSigner(bytes(32))  # Loads all that checking a signature needs.


async def _serve(listener: int, spool_folder: Path) -> None:
    # With nothing there, the master died before it had recorded this process, and this ends it.
    rules = json.load(sys.stdin)
    parent = ParentProxy.from_url(rules["parent"]) if rules.get("parent") else None
    spool, ask, holder = Spool(spool_folder), None, None
    if "public_key" in rules:
        _load_for_asking()
        from master_service.adapter.egress.asking import Asks
        from master_service.adapter.egress.holding import Holder

        folder = spool_folder.parent
        asks = Asks(spool, folder / "decisions", bytes.fromhex(rules["public_key"]), folder.name)
        ask, holder = asks.for_host if rules["ask_unlisted"] else None, Holder(asks, folder)
    router = Router(rules["allow"], [Upstream(**each) for each in rules["upstreams"]], parent=parent, ask=ask)
    proxy = Proxy(router, spool.add, holder)
    if any(each.url.startswith("https:") for each in router.upstreams):
        tls_context()  # The trusted certificates may be the installation's own.
    server = await asyncio.start_unix_server(proxy.serve, sock=socket.socket(fileno=listener))
    await server.serve_forever()


def _main(fd: int, spool_folder: str | None) -> None:
    for module in _LATE_IMPORTS:
        importlib.import_module(module)
    if spool_folder:
        asyncio.run(_serve(fd, Path(spool_folder)))
    else:
        _load_for_asking()
        asyncio.run(_serve(*serve_forks(socket.socket(fileno=fd))))


_main(int(sys.argv[1]), next(iter(sys.argv[2:]), None))
