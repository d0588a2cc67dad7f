"""policy explain."""

import asyncio
import os
import sys
from argparse import Namespace

import yaml

from sandward.cli.printing import print_json
from sandward.cli.sandboxes import with_dev
from sandward.client import Client, UnavailableError
from sandward.master.v1.backend_pb2 import ExplainPolicyResponse
from sandward.policy.v1.policy_pb2 import Isolation, Policy
from sandward.wire.home import config_file, sandward_home
from sandward.wire.policy_file import policy_document
from sandward.wire.text import enum_word, visible_lines


def explain(arguments: Namespace) -> int:
    answer = _ask(with_dev(arguments, lambda given: _ask(given).policy)[0])
    if arguments.json:
        print_json(answer)
    else:
        print(visible_lines(_described(answer)))
    return int(answer.HasField("refusal"))


def _ask(policy: Policy) -> ExplainPolicyResponse:
    try:
        with Client() as client:
            return client.explain_policy(policy)
    except UnavailableError:
        if os.environ.get("SANDWARD_ADDRESS") or sys.platform != "linux":
            raise
    # With no master, this is the answer for `sandward run`.
    from master_service.adapter.grpc.policies import explanation_message
    from master_service.adapter.grpc.policy_message import policy_from_message
    from master_service.adapter.settings.local import local_admission
    from master_service.domain.identity import DEFAULT_TENANT
    from master_service.usecase.explaining import explain

    admission = local_admission(sandward_home(), config_file())
    return explanation_message(
        asyncio.run(explain(admission, DEFAULT_TENANT, policy_from_message(policy), admin=True))
    )


def _described(answer: ExplainPolicyResponse) -> str:
    document = policy_document(answer.policy)
    lines = [yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True)]
    for backend in answer.backends:
        state = "available" if backend.available else f"not available: {backend.problem}"
        lines.append(f"{backend.name}, {enum_word(Isolation, backend.isolation)} isolation: {state}")
        lines += [f"  boundary: {backend.boundary}", f"  on stop: {backend.on_stop}"]
        lines += [f"  can't enforce {each.field}: {each.problem}" for each in backend.unenforceable]
    if answer.HasField("refusal"):
        return "\n".join(
            [*lines, "", f"It would be refused. {answer.refusal.field}: {answer.refusal.problem}"]
        )
    return "\n".join([*lines, "", f"It would run on the {answer.policy.backend} backend."])
