"""What each backend offers, and what would become of a policy."""

import asyncio
from dataclasses import dataclass, replace

from master_service.domain.policy import DECLARATIONS, DEFAULTS, Isolation, NetworkMode, Policy
from master_service.usecase.admission import Admission, unenforceable, unlisted
from master_service.usecase.ports.runtime import Description, Runtime
from sandward.wire.errors import Refusal

# Between them, these draw each objection that a backend may have on this host.
_DEMANDING = (
    replace(
        DEFAULTS, staged=True, network=NetworkMode.ALLOWLIST, memory=2**30, cpus=1, processes=256, image="any"
    ),
    replace(DEFAULTS, network=NetworkMode.OPEN),
    DEFAULTS,
)


@dataclass(frozen=True)
class Offer:
    backend: str
    isolation: Isolation
    description: Description
    problem: str | None
    # Each of the policy's attributes, with the reason.
    unenforceable: list[tuple[str, str]]


@dataclass(frozen=True)
class Explanation:
    policy: Policy
    refusal: Refusal | None
    offers: list[Offer]


async def list_offers(admission: Admission, *policies: Policy) -> list[Offer]:
    async def offer(runtime: Runtime, isolation: Isolation) -> Offer:
        problems = []
        for policy in policies or _DEMANDING:
            if policy.backend not in (None, runtime.name):
                problems.append(("backend", f"it is not {policy.backend}"))
            if policy.isolation not in (None, isolation):
                problems.append(("isolation", f"it gives {isolation.name.lower()} isolation"))
            placed = replace(policy, backend=runtime.name, isolation=isolation)
            problems += unenforceable(runtime, placed).items()
        if not policies:
            problems += unlisted(
                runtime, (each for each in DECLARATIONS if each not in dict(problems))
            ).items()
        description, problem = runtime.describe(isolation), await runtime.problem()
        return Offer(runtime.name, isolation, description, problem, list(dict.fromkeys(problems)))

    return list(await asyncio.gather(*(offer(*each) for each in admission.offers())))


async def explain(admission: Admission, tenant: str, requested: Policy, *, admin: bool) -> Explanation:
    requested = requested.checked()
    policy = requested.inheriting(admission.tenants[tenant].profile(requested.profile))
    offers = await list_offers(admission, policy)
    try:
        plan = await admission.admit_in_time(tenant, requested, "", admin=admin)
    except Refusal as refusal:
        return Explanation(policy, refusal, offers)
    return Explanation(plan.policy, None, offers)
