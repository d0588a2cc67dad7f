"""The part of the host that a process sandbox sees: its tools, read-only."""

import glob
import os

from master_service.adapter.runtime.layout import Bind, Layout
from master_service.domain.policy import NetworkMode, Policy

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32"
# What tools need in order to work. The rest of /etc describes the host, or holds its secrets.
_SYSTEM_CONFIG = """
    alternatives ca-certificates crypto-policies fonts inputrc java-* ld.so.cache localtime magic mime.types
    os-release perl pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols python3* services ssl/cert.pem
    ssl/certs ssl/openssl.cnf terminfo vim
"""
_NETWORK_CONFIG = "hosts resolv.conf"


def system_layout(policy: Policy) -> Layout:
    layout = Layout()
    for path in filter(os.path.exists, _SYSTEM.split()):
        layout.grant(path, os.path.realpath(path))
    for pattern in (_SYSTEM_CONFIG + (_NETWORK_CONFIG if policy.network == NetworkMode.OPEN else "")).split():
        for path in filter(os.path.exists, glob.glob(f"/etc/{pattern}")):
            layout.binds[path] = Bind(os.path.realpath(path))
    return layout
