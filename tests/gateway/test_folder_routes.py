import os
import subprocess

from sandward.client import Client
from tests.policy.conftest import fill
from tests.support.folders import check_round_trip, listed


def test_a_folder_crosses_the_gateway_in_one_action(master, chat, tmp_path):
    with Client(master.gateway, master.token) as client, client.create(chat) as sandbox:
        assert sandbox.info.relayed and check_round_trip(sandbox, tmp_path) == 1


def test_over_http_a_folder_is_what_tar_makes_and_takes(agent, tmp_path):
    source, back = fill(tmp_path / "source", {"sub/" + "n" * 200: "one", "b": "two"}), tmp_path / "back"
    os.link(source / "b", source / "hard")
    archive = subprocess.check_output(["tar", "--format=pax", "-cC", source, "."])
    assert agent("POST", "/files:writeFolder?path=copy", archive)[1]["path"] == "/workspace/copy"
    back.mkdir()
    answer = agent.open("GET", "/files:readFolder?path=copy").read()
    subprocess.run(["tar", "-xpC", back], input=answer, check=True)
    assert listed(back) == listed(source)
