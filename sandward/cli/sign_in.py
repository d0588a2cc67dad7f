"""sign-in."""

import re
from argparse import Namespace

from sandward.cli.printing import warn
from sandward.client import Client
from sandward.wire.home import GATEWAY_URL_FILE, sandward_home

_DEFAULT_URL = "http://127.0.0.1:7480"


def sign_in(arguments: Namespace) -> None:
    url, noted = arguments.url, sandward_home() / GATEWAY_URL_FILE
    if url and not re.fullmatch(r"https?://[!-~]+", url):
        arguments.parser.error("--url must begin with http:// or https://")
    with Client() as client:
        code = client.create_sign_in_code().code
    if not (url or noted.exists()):
        warn(f"no gateway runs beside the master, so this link is to {_DEFAULT_URL}; see --url")
    url = url or (noted.read_text() if noted.exists() else _DEFAULT_URL)
    warn("open this within five minutes; it works once")
    # A browser sends no server the part after the #, so no log has the code.
    print(f"{re.sub('(/console)?/*$', '', url)}/console/#/sign-in/{code}")
