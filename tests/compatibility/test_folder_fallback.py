"""Today's SDK copies a folder entry by entry where a release is in its way."""

import contextlib

import pytest

from sandward.client import Client
from tests.compatibility.releases import serve_with
from tests.support.folders import check_round_trip
from tests.support.masters import Master


@pytest.mark.parametrize("through", ["agent", "gateway"])
@pytest.mark.long
def test_a_folder_is_copied_through_a_release(release, scratch, tmp_path, through):
    with contextlib.closing(Master(scratch, gateway=through == "gateway")) as master:
        serve_with(master, release.python)
        address = master.gateway if through == "gateway" else master.address
        with Client(address, master.token) as client, client.create("c") as sandbox:
            assert check_round_trip(sandbox, tmp_path) == 9
