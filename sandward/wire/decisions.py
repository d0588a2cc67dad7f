"""Ed25519 signatures on decisions. `cryptography` is imported at first use: most agents never need it."""

from sandward.agent.v1.control_pb2 import DecideRequest, Decision
from sandward.wire.errors import Reason, Refusal

# So that nothing else signed with the same key can pass for a decision.
_CONTEXT = b"sandward decision v1\0"


class DecisionSigner:
    def __init__(self, seed: bytes) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public_key = self._key.public_key().public_bytes_raw()

    def sign(self, decision: Decision) -> DecideRequest:
        payload = decision.SerializeToString()
        return DecideRequest(decision=payload, signature=self._key.sign(_CONTEXT + payload))


def verified(signed: DecideRequest, public_key: bytes) -> Decision:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signed.signature, _CONTEXT + signed.decision)
    except (InvalidSignature, ValueError):
        raise Refusal(Reason.DECISION_INVALID, "the decision's signature is not the master's") from None
    return Decision.FromString(signed.decision)
