"""Two masters that share only a database and a bucket, and whose pods have no volume claim."""

import contextlib
import uuid

import pytest

from sandward.client import Client, UnavailableError
from tests.checkpoints.conftest import AUTO
from tests.support.calls import refused, sh
from tests.support.cluster import masters_secret, objects
from tests.support.postgres import new_database
from tests.support.s3 import BUCKET

pytestmark = pytest.mark.backends("kubernetes")


def test_a_chat_made_on_one_replica_goes_on_at_another_from_the_bucket_alone(new_master, s3):
    secrets = {name: uuid.uuid4().hex * 2 for name in ("APP_API_TOKEN", "SANDWARD_SIGNING_KEY")}
    config = {
        "database_url": new_database(masters_secret("database-url")),
        "storage": {"remote": f"s3://{BUCKET}/pods"},
    }
    one, other = (new_master(dict(config), env=s3.env | secrets) for _ in range(2))
    with contextlib.closing(Client(one.address, one.token, reconnect_timeout=0)) as client:
        sandbox = client.create("c", policy=AUTO)
        [pod] = objects(f"pod/sandward-{sandbox.info.sandbox_id}")
        assert not any("persistentVolumeClaim" in each for each in pod["spec"]["volumes"])
        assert s3.env["AWS_SECRET_ACCESS_KEY"] not in str(pod) + sh(sandbox, "env")
        sh(sandbox, "head -c 5000000 /dev/urandom > large; echo first > state; echo home > ~/note")
        taken = client.checkpoint("c", "first")
        assert any(taken.checkpoint_id in each for each in s3.names("pods"))
        digest, kept = (
            sh(sandbox, "echo second > state; sha256sum large"),
            client.create_artifact("c", "state"),
        )
        with s3.away():
            sh(sandbox, "touch unsent")  # The store may have all else by now.
            with refused(UnavailableError, "STORE_UNAVAILABLE"):
                client.stop("c")
            assert sh(sandbox, "echo third > state; cat state") == "third\n"
        client.delete("c")
    one.kill()
    with other.client() as client, client.create("c", policy=AUTO) as sandbox:
        assert sh(sandbox, "cat state ~/note; sha256sum large") == f"third\nhome\n{digest}"
        client.undo("c")
        assert (
            sh(sandbox, "cat state")
            == "second\n"
            == b"".join(client.read_artifact(kept.artifact_id)).decode()
        )
        with client.fork("c", "fork", checkpoint="first") as fork:
            assert sh(fork, "cat state") == "first\n"
