import pytest

from tests.conftest import serving


@pytest.fixture(scope="package")
def master():
    """Its tenant `strict` forbids approving one's own request."""
    with serving({"tenants": {"strict": {"forbid_self_approval": True}}}, gated=True) as started:
        yield started
