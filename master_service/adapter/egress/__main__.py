"""One sandbox's proxy. Its arguments are its listening socket and its spool; its rules come on stdin."""

import asyncio
import json
import socket
import sys
from pathlib import Path

from master_service.adapter.egress.proxy import Proxy
from master_service.adapter.egress.routing import Router
from master_service.adapter.egress.spool import Spool
from master_service.domain.destinations import Upstream


async def _serve() -> None:
    # With nothing there, the master died before it had recorded this process, and this ends it.
    rules = json.load(sys.stdin)
    router = Router(rules["allow"], [Upstream(**each) for each in rules["upstreams"]])
    proxy = Proxy(router, Spool(Path(sys.argv[2])).add)
    server = await asyncio.start_unix_server(proxy.serve, sock=socket.socket(fileno=int(sys.argv[1])))
    await server.serve_forever()


asyncio.run(_serve())
