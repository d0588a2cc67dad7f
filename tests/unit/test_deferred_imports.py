import os
import subprocess
import sys
import types

import pytest

from master_service.adapter.runtime.agent_code import locations

PROGRAM = """
import sys
from sandward.wire.imports import defer_imports
defer_imports("google.protobuf.json_format")
import calendar
from google.protobuf import json_format
assert "locale" not in sys.modules and "google.protobuf.descriptor" not in sys.modules
from google.protobuf.timestamp_pb2 import Timestamp
assert json_format.Parse('"1970-01-02T00:00:00Z"', Timestamp()).seconds == 86400
assert calendar.timegm is sys.modules["calendar"].timegm
"""


@pytest.mark.parametrize("protobuf", ["upb", "python"])
def test_a_deferred_module_is_loaded_at_its_first_use(protobuf):
    env = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": protobuf}
    subprocess.run([sys.executable, "-c", PROGRAM], env=env, check=True)


def test_the_agents_packages_are_found_while_another_thread_imports_one(monkeypatch):
    found = locations("_cffi_backend")
    monkeypatch.setitem(sys.modules, "_cffi_backend", types.ModuleType("_cffi_backend"))
    assert locations("_cffi_backend") == found
