"""Under an allow-list, a sandbox's lookups are answered by its agent."""

from master_service.adapter.runtime.layout import Layout
from sandward.wire.boot import EGRESS_FOLDER, RESOLVER_ADDRESS


def resolver_files(layout: Layout) -> dict[str, str]:
    return {"/etc/resolv.conf": f"nameserver {RESOLVER_ADDRESS}\n"} if EGRESS_FOLDER in layout.binds else {}
