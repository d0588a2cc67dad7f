import re

from tests.support.masters import CHECKOUT

PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def shell_example(page, having):
    """The one shell example of a page that has this text."""
    [found] = [each for each in blocks(page, "sh") if having in each]
    return found
