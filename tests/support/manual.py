"""The manual's examples, as a reader would paste them."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.masters import CHECKOUT

PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def example(page, language, having):
    """The one example of a page that has this text."""
    [found] = [each for each in blocks(page, language) if having in each]
    return found


def shell_example(page, having):
    return example(page, "sh", having)


def replaced(text, old, new):
    """Fails if the page has changed, as the example would then dial a port that is not the test's."""
    assert old in text
    return text.replace(old, str(new))


class Terminal:
    """A reader's shell, in a folder of its own, with `sandward` on its PATH."""

    def __init__(self, env, folder):
        path = f"{Path(sys.executable).parent}:{env['PATH']}"
        self.env, self.folder = {**env, "PATH": path, "TMPDIR": str(folder)}, folder

    def start(self, script, **variables):
        return subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            env=self.env | variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def paste(self, script, **variables):
        """What the screen shows. Every line must succeed."""
        with self.start(script, **variables) as shell:
            screen = shell.stdout.read()
        assert shell.returncode == 0, screen
        return screen
