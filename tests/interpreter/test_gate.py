"""What the gate makes of cells. Nothing here runs."""

import pytest

from agent_service.gate.bash.scope import fresh_scope
from agent_service.gate.code.cells import Namespace, judge_cell
from agent_service.gate.code.ipython import as_python
from agent_service.gate.file_view import FileView, Folders
from agent_service.gate.verdict import Gate
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.boot import BASE_ENVIRONMENT

# Of several cells, the last is judged.
ASKED = [
    "!rm precious",
    "for _ in [1]:\n    out = !rm \\\n precious",
    "  !!rm precious",
    "%rm precious",
    "%sx rm precious",
    "%%bash\necho a\nrm precious",
    "%%bash\n" + "echo a\n" * 1000 + "rm precious",
    "%%script sh\nrm precious",
    "%%writefile precious\nnew",
    "%%time\n!rm precious",
    "%%capture\nimport os; os.remove('precious')",
    "%timeit -n 1 os.remove('precious')",
    "%%time\n>>> !rm precious",
    "%cd folder\n!rm inner",
    "%alias go rm precious",
    "!echo {os.remove('precious')}",
    "shell = get_ipython(); shell.system('rm precious')",
    "get_ipython().run_cell(input())",
    ("import shutil as s", "s.rmtree('folder')"),
    ("from os import *", "remove('precious')"),
    ("import os\ngo = os.system", "go('rm precious')"),
    ("from os import system\ngo = system", "go('rm precious')"),
    ("name = 'precious'", "!rm $name"),
    ("name = 'precious'", "os.remove(name)\nname = 'new'"),
    ("name = 'new'", "name = input()", "os.remove(name)"),
    ("command = input()", "!{command}"),
]
ALLOWED = [
    "x = 7 % 2\nx != 1",
    "text = '''\n!rm precious\n'''",
    "%matplotlib inline\n%config InlineBackend.figure_format = 'svg'\n%time x = 1\nlen?",
    "!pip install tqdm",
    "pip install tqdm",
    "!ls | awk '{print $1}'; echo ${HOME} $PATH",
    "%%bash\nfor f in *; do echo ${f}; done",
    "%%writefile new.py\nimport os",
    "%env A=1\n!ls",
    "print(",
    ("name = 'new'", "open(name, 'w')\n!rm {name}"),
    ("name = input()", "name = 'new'\nopen(name, 'w')"),
]


@pytest.mark.parametrize("cells", ASKED + ALLOWED, ids=lambda cells: str(cells)[:50])
def test_a_cell_is_judged_with_its_magics_and_what_came_before(cells, tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("precious", "folder/inner"):
        (tmp_path / name).write_text("keep me")
    *earlier, last = [cells] if isinstance(cells, str) else cells
    namespace, scope = Namespace(), fresh_scope(BASE_ENVIRONMENT, str(tmp_path))
    for cell in earlier:
        namespace.learn(as_python(cell), succeeded=True)
    files = FileView(lambda *_: False, Folders.of(Policy().filesystem, str(tmp_path)))
    verdict = Gate(Policy()).judge(
        lambda judge: judge_cell(judge, last, as_python(last), namespace, scope), files
    )
    assert verdict.decision == ("ask" if cells in ASKED else "allow"), verdict.finding
