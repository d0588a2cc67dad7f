"""SessionService. It needs no permission, as it gives only what its caller has."""

from dataclasses import dataclass

from google.protobuf.empty_pb2 import Empty

from master_service.adapter.grpc.messages import key_message, timestamp
from master_service.usecase.sessions import Session, Sessions
from sandward.master.v1 import session_pb2 as pb
from sandward.wire.serving import Context, bearer_token


@dataclass(frozen=True)
class SessionServicer:
    sessions: Sessions

    async def CreateSession(self, request: pb.CreateSessionRequest, context: Context) -> pb.Session:
        return _message(await self.sessions.create(bearer_token(context)))

    async def CreateSignInCode(self, request: pb.CreateSignInCodeRequest, context: Context) -> pb.SignInCode:
        code = await self.sessions.create_code(bearer_token(context))
        return pb.SignInCode(code=code.token, expire_time=timestamp(code.expire_time))

    async def RedeemSignInCode(self, request: pb.RedeemSignInCodeRequest, context: Context) -> pb.Session:
        return _message(await self.sessions.redeem(request.sign_in_code))

    async def EndSession(self, request: pb.EndSessionRequest, context: Context) -> Empty:
        await self.sessions.end(bearer_token(context))
        return Empty()


def _message(session: Session) -> pb.Session:
    return pb.Session(
        token=session.token, expire_time=timestamp(session.expire_time), key=key_message(session.key)
    )
