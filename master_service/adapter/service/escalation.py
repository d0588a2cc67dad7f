"""Puts escalation together from the config: a handler for each agent, the engine, and its gauges."""

import contextlib
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, cast

from master_service.adapter.escalation.config import ChainsConfig
from master_service.adapter.escalation.engine import build_engine
from master_service.adapter.escalation.handlers import (
    Lender,
    LocalCode,
    LocalHandler,
    RemoteHandler,
    ResettingHandler,
)
from master_service.adapter.escalation.service import EscalationServicer
from master_service.adapter.grpc.callers import Callers
from master_service.adapter.host.sockets import socket_address
from master_service.adapter.service.common import MASTER_SOCKET, Common
from master_service.adapter.telemetry.measured import TracedHandler
from master_service.domain.tasks import AgentLimits, own_pool
from master_service.repository.census import Census
from master_service.usecase.escalation.ports import Handler

# Makes a built-in agent from its settings, the master's address, and what gives a tenant's service key.
BuiltIns: TypeAlias = Callable[[Mapping[str, Any], str, Callable[[str], str]], LocalCode]


async def build_escalation(common: Common, built_ins: BuiltIns) -> EscalationServicer:
    config = common.config.escalation
    own = {name: tenant.escalation for name, tenant in common.config.tenants.items()}
    tasks = build_engine(
        common.database,
        config.domain_chains(),
        await _handlers(common, built_ins, own),
        config.claim_ttl,
        config.log_file,
        observer=common.recorder.task_transition,
        quotas={name: tenant.quotas for name, tenant in common.config.domain_tenants().items()},
        own_chains={name: each.domain_chains() for name, each in own.items()},
    )
    _add_gauges(common, own)
    return EscalationServicer(Callers(common.authenticator), tasks)


async def _handlers(
    common: Common, built_ins: BuiltIns, own: Mapping[str, ChainsConfig]
) -> dict[str, tuple[Handler, AgentLimits]]:
    """By pool. `own` has each tenant's own agents and chains."""
    config = common.config.escalation
    master = config.master_address or socket_address(common.home, common.home / MASTER_SOCKET)
    agents: dict[str, tuple[Handler, AgentLimits]] = {}
    resetting = {
        (tenant, name)
        for tenant in common.authenticator.tenants
        for name, chain in (config.chains | (own[tenant].chains if tenant in own else {})).items()
        if chain.reset_files
    }
    pools = config.agents | {
        own_pool(tenant, name): agent for tenant, each in own.items() for name, agent in each.agents.items()
    }
    for name, agent in pools.items():
        handler: Handler
        if agent.kind == "grpc":
            lender = (
                cast(Lender, built_ins({"kind": "lease"}, master, common.mint.handler_token))
                if agent.lease
                else None
            )
            handler = await common.stack.enter_async_context(
                contextlib.aclosing(RemoteHandler(agent, lender))
            )
        else:
            handler = LocalHandler(built_ins(agent.model_dump(), master, common.mint.handler_token))
        if resetting:
            reset = built_ins({"kind": "reset"}, master, common.mint.handler_token)
            handler = ResettingHandler(handler, LocalHandler(reset), resetting)
        agents[name] = (TracedHandler(handler, common.recorder), agent.limits())
    if resetting or any(agent.kind != "grpc" or agent.lease for agent in pools.values()):
        for tenant in common.authenticator.tenants:
            await common.authenticator.install_for_handlers(tenant, common.mint.handler_token(tenant))
    return agents


def _add_gauges(common: Common, own: Mapping[str, ChainsConfig]) -> None:
    config = common.config.escalation
    census = Census(common.database, common.authenticator.tenants)
    common.recorder.gauge("sandward.task.oldest_age", "s", lambda: census.oldest_task_age(time.time()))
    queues = {
        tenant: [*config.agents, *(own[tenant].agents if tenant in own else ())] for tenant in census.tenants
    }
    common.recorder.gauge(
        "sandward.task.queue_depth", "", lambda: census.queue_depths(queues), ("tenant", "handler", "state")
    )
