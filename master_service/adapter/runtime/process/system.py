"""The part of the host that a process sandbox sees: its tools, read-only."""

import os

from master_service.adapter.runtime.layout import Bind, Layout
from master_service.domain.policy import NetworkMode, Policy

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32"
# What tools need in order to work. The rest of /etc describes the host, or holds its secrets.
_SYSTEM_CONFIG = """
    alternatives ca-certificates crypto-policies fonts inputrc ld.so.cache localtime magic mime.types
    os-release perl pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols services ssl/cert.pem
    ssl/certs ssl/openssl.cnf terminfo vim
"""
_VERSIONED_CONFIG = ("java-", "python3")
_NETWORK_CONFIG = "hosts resolv.conf"


def system_layout(policy: Policy) -> Layout:
    layout = Layout()
    for path in filter(os.path.exists, _SYSTEM.split()):
        layout.grant(path, os.path.realpath(path))
    names = (_SYSTEM_CONFIG + (_NETWORK_CONFIG if policy.network == NetworkMode.OPEN else "")).split()
    names += [each for each in os.listdir("/etc") if each.startswith(_VERSIONED_CONFIG)]
    for path in filter(os.path.exists, (f"/etc/{name}" for name in names)):
        layout.binds[path] = Bind(os.path.realpath(path))
    return layout
