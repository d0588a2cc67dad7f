import functools

import pytest

from tests.compatibility.releases import RELEASES, Release
from tests.conftest import scratch_folder


@pytest.fixture(scope="session")
def releases():
    with scratch_folder() as folder:

        @functools.cache
        def unpacked(commit):
            (folder / commit).mkdir()
            return Release.unpack(commit, folder / commit)

        yield unpacked


@pytest.fixture(params=RELEASES)
def release(request, releases):
    return releases(request.param)
