"""Finds a user in an image's /etc/passwd and /etc/group, as Docker does for USER."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_ID = "[0-9]{1,9}"


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str


def find_account(user: str, passwd: str, group: str) -> Account | None:
    """`user` is NAME or UID, perhaps with :GROUP or :GID. A number needs no entry."""
    name, _, group_name = user.partition(":")
    rows = (each for each in _rows(passwd) if len(each) > 5 and re.fullmatch(_ID, each[3]))
    if row := next((each for each in rows if name in (each[0], each[2])), None):
        account = Account(row[0], int(row[2]), int(row[3]), row[5])
    elif re.fullmatch(_ID, name):
        account = Account(name, int(name), int(name), "")
    else:
        return None
    gid = next((each[2] for each in _rows(group) if each[0] == group_name), group_name or str(account.gid))
    return account._replace(gid=int(gid)) if re.fullmatch(_ID, gid) else None


def ids_in(table: str) -> set[int]:
    return {int(each[2]) for each in _rows(table)}


def _rows(table: str) -> Iterator[list[str]]:
    rows = (line.strip().split(":") for line in table.split("\n") if "\0" not in line)
    return (each for each in rows if len(each) > 2 and each[0] and re.fullmatch(_ID, each[2]))
