"""PolicyService."""

from dataclasses import dataclass

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.policy_message import numbers, policy_from_message, policy_to_message
from master_service.domain.policy import field_name
from master_service.domain.roles import Permission
from master_service.usecase.admission import Admission
from master_service.usecase.explaining import Explanation, Offer, explain, list_offers
from sandward.master.v1 import backend_pb2 as pb
from sandward.wire.serving import Context


@dataclass(frozen=True)
class PolicyServicer:
    callers: Callers
    admission: Admission

    async def ListBackends(
        self, request: pb.ListBackendsRequest, context: Context
    ) -> pb.ListBackendsResponse:
        caller = await self.callers.of(context, Permission.READ)
        return pb.ListBackendsResponse(
            backends=map(_backend_message, await list_offers(self.admission)),
            profiles=sorted(self.admission.tenants[caller.tenant].all_profiles()),
        )

    async def ExplainPolicy(
        self, request: pb.ExplainPolicyRequest, context: Context
    ) -> pb.ExplainPolicyResponse:
        caller = await self.callers.of(context, Permission.READ)
        policy = policy_from_message(request.policy)
        return explanation_message(
            await explain(self.admission, caller.tenant, policy, admin=caller.may(Permission.WIDEN_POLICY))
        )


def explanation_message(explanation: Explanation) -> pb.ExplainPolicyResponse:
    message = pb.ExplainPolicyResponse(
        policy=policy_to_message(explanation.policy), backends=map(_backend_message, explanation.offers)
    )
    if refusal := explanation.refusal:
        message.refusal.field = refusal.metadata.get("field", "policy")
        message.refusal.reason = refusal.reason.name
        message.refusal.problem = str(refusal).removeprefix(f"{message.refusal.field}: ")
    return message


def _backend_message(offer: Offer) -> pb.Backend:
    return pb.Backend(
        name=offer.backend,
        isolation=numbers([offer.isolation])[0],
        available=not offer.problem,
        problem=offer.problem or "",
        **offer.description._asdict(),
        unenforceable=(
            pb.FieldProblem(field=field_name(name), problem=why) for name, why in offer.unenforceable
        ),
    )
