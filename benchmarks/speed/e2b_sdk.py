"""A command through E2B's SDK and the gateway, beside the same through Sandward's, in one sandbox."""

import e2b

from benchmarks.speed.latency import Samples, interleaved, run
from benchmarks.speed.rig import master, timed


def measure(scale: float) -> Samples:
    with master(backends=["process"], gateway_listen="127.0.0.1:0", e2b_listen="127.0.0.1:0") as host:
        theirs = e2b.Sandbox.create(api_key=host.token, api_url=host.e2b_url, sandbox_url=host.e2b_url)
        ours = host.client.connect(host.client.look_up(theirs.sandbox_id).chat_id)
        items = {
            "script, E2B's SDK": lambda: timed(lambda: theirs.commands.run("true")),
            "script": lambda: run(ours, "true"),
        }
        return interleaved(round(300 * scale), items)
