from agent_service.startup.profile import Profile
from agent_service.work.proposals import Proposals
from sandward.agent.v1.agent_pb2 import ExecuteRequest
from sandward.wire.boot import AgentSettings
from sandward.wire.errors import Reason, Refusal
from tests.support.calls import refused


async def test_commands_whose_turn_has_not_come_count_towards_the_limit():
    proposals = Proposals(None, Profile({}), AgentSettings(), None, None)

    def propose(shell):
        return proposals.command(ExecuteRequest(script="true", shell=str(shell)))

    waiting = [propose(number) for number in (0, *range(16))]
    for command in waiting[:2]:
        with refused(Refusal, Reason.TOO_MANY_SHELLS):
            propose(16)
        command.release()
    propose(16)
