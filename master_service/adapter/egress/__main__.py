"""One sandbox's proxy. Its arguments are its listening socket and its spool; its rules come on stdin.

It outlives the installation that started it, so it loads all that it will need before it serves.
"""

import asyncio
import importlib
import json
import socket
import sys
from pathlib import Path

from master_service.adapter.egress.parent_proxy import ParentProxy
from master_service.adapter.egress.proxy import Proxy, tls_context
from master_service.adapter.egress.routing import Router
from master_service.adapter.egress.spool import Spool
from master_service.domain.destinations import Upstream

# The standard library would import these when it first resolves a name.
_LATE_IMPORTS = ("concurrent.futures.thread", "encodings.idna")


async def _serve() -> None:
    for module in _LATE_IMPORTS:
        importlib.import_module(module)
    # With nothing there, the master died before it had recorded this process, and this ends it.
    rules = json.load(sys.stdin)
    parent = ParentProxy.from_url(rules["parent"]) if rules.get("parent") else None
    spool, ask, holder = Spool(Path(sys.argv[2])), None, None
    if "public_key" in rules:
        from master_service.adapter.egress.asking import Asks  # Other proxies can do without protobuf.
        from master_service.adapter.egress.holding import Holder
        from sandward.wire.decisions import DecisionSigner

        DecisionSigner(bytes(32))  # Loads all that checking a signature needs.
        folder = Path(sys.argv[2]).parent
        asks = Asks(spool, folder / "decisions", bytes.fromhex(rules["public_key"]), folder.name)
        ask, holder = asks.for_host if rules["ask_unlisted"] else None, Holder(asks, folder)
    router = Router(rules["allow"], [Upstream(**each) for each in rules["upstreams"]], parent=parent, ask=ask)
    proxy = Proxy(router, spool.add, holder)
    if any(each.url.startswith("https:") for each in router.upstreams):
        tls_context()  # The trusted certificates may be the installation's own.
    server = await asyncio.start_unix_server(proxy.serve, sock=socket.socket(fileno=int(sys.argv[1])))
    await server.serve_forever()


asyncio.run(_serve())
