import uuid

import psycopg

from tests.support.engine import engine_address

IMAGE = "local/postgres:15"


def new_database(url):
    """An empty one, on the same server."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


def client_programs(folder):
    """PostgreSQL's own, from its image. Gives a folder to put on PATH."""
    engine_address()
    folder.mkdir(exist_ok=True)
    for name in ("pg_dump", "psql"):
        (folder / name).write_text(
            f'#!/bin/sh\nexec docker run --rm -i --network host --entrypoint {name} {IMAGE} "$@"\n'
        )
        (folder / name).chmod(0o755)
    return folder
