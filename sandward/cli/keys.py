"""keys create, list and revoke."""

from argparse import Namespace
from collections.abc import Callable

from sandward.cli.printing import local_time, print_json, print_list, warn
from sandward.client import Client
from sandward.master.v1.key_pb2 import Key, Role
from sandward.wire.text import enum_word
from sandward.wire.tokens import spelled_for_e2b

_COLUMNS: dict[str, Callable[[Key], str]] = {
    "ID": lambda key: key.key_id,
    "NAME": lambda key: key.name,
    "TENANT": lambda key: key.tenant,
    "ROLES": lambda key: ",".join(enum_word(Role, role) for role in key.roles),
    "CREATED": lambda key: local_time(key.create_time),
    "REVOKED": lambda key: local_time(key.revoke_time),
}


def create(arguments: Namespace) -> None:
    roles = [role.strip() for given in arguments.role or ["service"] for role in given.split(",")]
    with Client() as client:
        key = client.create_key(arguments.name, roles, tenant=arguments.tenant)
    if arguments.json:
        print_json(key)
    else:
        warn(f"made key {key.key_id}; its token can't be shown again")
        print(spelled_for_e2b(key.token) if arguments.e2b else key.token)


def ls(arguments: Namespace) -> None:
    with Client() as client:
        keys = client.list_keys(tenant=arguments.tenant, show_revoked=arguments.all)
    print_list(keys, _COLUMNS, as_json=arguments.json)


def revoke(arguments: Namespace) -> None:
    with Client() as client:
        keys = client.list_keys(tenant=arguments.tenant)
        ids = {**{key.name: key.key_id for key in keys}, **{key.key_id: key.key_id for key in keys}}
        key = client.revoke_key(ids.get(arguments.key, arguments.key))
    if arguments.json:
        print_json(key)
