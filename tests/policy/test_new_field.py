"""A field that somebody adds, and then forgets to enforce or to narrow."""

import subprocess
import sys

import pytest

from master_service.domain.policy import DECLARATIONS
from sandward.policy.v1.policy_pb2 import Policy
from tests.support.masters import CHECKOUT
from tests.support.source import copied_source

LAST_LIMIT = "  optional int32 processes = 3;\n"
DECLARING = "    tools: tuple[str, ...] | None = "


def test_every_field_of_the_message_is_declared():
    def paths(descriptor, prefix):
        for field in descriptor.fields:
            if field.message_type and any(each.startswith(f"{prefix}{field.name}.") for each in declared):
                yield from paths(field.message_type, f"{prefix}{field.name}.")
            else:
                yield prefix + field.name

    declared = {each.path for each in DECLARATIONS.values()}
    assert set(paths(Policy.DESCRIPTOR, "")) == declared


@pytest.mark.long
def test_a_new_field_is_refused_until_it_is_declared_narrowed_and_enforced(new_master, scratch):
    fields = scratch / "master_service/domain/policy/fields.py"
    env = copied_source(scratch)
    proto = scratch / "protos/sandward/policy/v1/policy.proto"
    proto.parent.mkdir(parents=True)
    source = (CHECKOUT / proto.relative_to(scratch)).read_text()
    proto.write_text(source.replace(LAST_LIMIT, f"{LAST_LIMIT}  optional int32 gpus = 99;\n"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{scratch}/protos", f"--python_out={scratch}/gen"]
    subprocess.run([*protoc, proto], check=True)
    (policy := scratch / "policy.yaml").write_text("limits: {gpus: 1}")
    master = new_master(env=env)

    def refusal(**variables):
        done = master.cli("create", "c", "--policy", policy, env=master.env | variables)
        assert done.returncode == 1
        return done.stderr.decode()

    assert "policy.limits.gpus: this master can't enforce it" in refusal()

    declaration = '    gpus: int | None = _declared("limits.gpus")\n'
    fields.write_text(fields.read_text().replace(DECLARING, declaration + DECLARING))
    master.kill()
    master.start()
    assert "policy.limits.gpus: the process backend can't enforce this" in refusal()
    as_service = refusal(SANDWARD_API_TOKEN=f"service:{master.token}")
    assert "policy.limits.gpus: is not that of profile 'default'" in as_service
    with master.client() as client:
        assert "policy.limits.gpus" in [
            each.field for each in client.list_backends().backends[0].unenforceable
        ]
        assert not client.list_sandboxes(show_ended=True)
