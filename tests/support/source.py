import shutil

from tests.support.masters import CHECKOUT

PACKAGES = ("agent_service", "master_service", "sandward", "gen")


def altered_source(folder, path, text, replacement):
    """Copies the product with one change. Gives the variables that make a master run the copy."""
    for part in PACKAGES:
        shutil.copytree(CHECKOUT / part, folder / part)
    source = (CHECKOUT / path).read_text()
    assert source.count(text) == 1
    (folder / path).write_text(source.replace(text, replacement))
    return {"PYTHONPATH": f"{folder}:{folder}/gen"}
