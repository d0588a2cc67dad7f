"""From findings and the policy to one decision."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace

from agent_service.gate.file_view import FileView, OutOfLooks
from agent_service.gate.findings import Finding, Harm, PastLimit, Risk, Wall
from agent_service.gate.judge import MAX_STEPS, Judge, OutOfSteps
from agent_service.gate.overrides import STRICTEST_FIRST, Override, Overrides
from agent_service.gate.walls import Walls
from sandward.policy.v1.policy_pb2 import CommandRule, Commands, Policy
from sandward.wire.boot import UNREADABLE_RULE
from sandward.wire.text import enum_word

_LEAST_RISK_ASKED = {Commands.MODE_STRICT: Risk.P2, Commands.MODE_UNCHECKED: 0}
_NOTHING = Finding(Risk.P3, "nothing", "runs no program", "")


@dataclass(frozen=True)
class Verdict:
    decision: str
    # The finding that decided.
    finding: Finding
    # Every finding that asks or denies, the worst first.
    objections: tuple[Finding, ...]
    # The files that were read as code, with their digests.
    scripts: dict[str, str]
    # Paths at which the caller's data will be, if the action runs.
    adopted: frozenset[str]
    # Whether some shell code could not be parsed.
    unparsed: bool = False
    # The caller's paths that it would have asked about, had no checkpoint been able to bring them back.
    undoable_paths: frozenset[str] = frozenset()
    # The findings that would have asked, but for a wall.
    covered: tuple[Finding, ...] = ()
    # Whether it asks only because the mode is strict.
    only_strict: bool = False

    @property
    def passes_as_a_read(self) -> bool:
        return self.decision == "allow" and self.finding.risk == Risk.P3

    def in_place_of(self, asked: "Verdict") -> "Verdict":
        """For one that allows, thanks to checkpoints, what that one asks about."""
        held = asked.finding
        for finding in self.covered:
            if (finding.rule, finding.words) == (held.rule, held.words) and finding.harm not in (
                Harm.FILES,
                Harm.PACKAGES,
            ):
                return replace(self, finding=finding)
        reason = f"{held.reason}, which a checkpoint can bring back"
        return replace(
            self, finding=Finding(Risk.P2, "checkpointed", reason, held.words, wall=Wall.CHECKPOINTS)
        )


RULED_OUT = Verdict(
    "allow",
    Finding(Risk.P3, "syntax-error", "has a syntax error, so none of it runs", ""),
    (),
    {},
    frozenset(),
)


class Gate:
    def __init__(self, policy: Policy) -> None:
        self._walls = Walls(policy)
        self._least_asked = _LEAST_RISK_ASKED.get(policy.commands.mode, Risk.P1)
        self._overrides = Overrides(
            Override(rule.match, enum_word(CommandRule.Decision, rule.decision))
            for rule in policy.commands.rules.values
        )

    def judge(
        self,
        subject: Callable[[Judge], object],
        files: FileView,
        approved: Container[str] = (),
        steps: int = MAX_STEPS,
    ) -> Verdict:
        """`approved` names rules that an operator has approved for good.

        Given fewer `steps` than the most, raises OutOfSteps or OutOfLooks if it would need more.
        """
        judge = Judge(files, self._walls, self._overrides, steps)
        try:
            subject(judge)
            judge.finish()
        except (OutOfSteps, OutOfLooks) as problem:
            if steps < MAX_STEPS:
                raise
            many = "commands" if isinstance(problem, OutOfSteps) else "files"
            judge.unreadable(f"it involves too many {many}")
        except (PastLimit, RecursionError) as problem:
            why = str(problem) if isinstance(problem, PastLimit) else "it is nested too deeply"
            checked = self._least_asked or self._overrides.restrict
            judge.findings.append(
                Finding(Risk.P1, "limit", f"is past a limit: {why}", "", "deny" if checked else "")
            )

        findings = list(dict.fromkeys(judge.findings))
        if any(self._walls.may_cover(each, files) for each in findings):
            if steps < MAX_STEPS:
                raise OutOfLooks  # It may search whole folders for a socket.
            findings = self._walls.covering(findings, files)
        decided = [(self._decide(each, approved, self._least_asked), each) for each in findings]
        decided = decided or [("allow", _NOTHING)]
        decided.sort(
            key=lambda pair: (
                STRICTEST_FIRST.index(pair[0]),
                pair[1].risk,
                not pair[1].decision,
                "." not in pair[1].rule,
            )
        )
        decision, finding = decided[0]
        objections = tuple(each for decision, each in decided if decision != "allow")
        return Verdict(
            decision,
            replace(finding, wall=Wall.STAGING)
            if decision == "allow" and files.relied_on_staging
            else finding,
            objections=objections,
            covered=tuple(each for each in findings if each.wall != Wall.GATE),
            only_strict=decision == "ask"
            and all(
                each.risk == Risk.P2 and self._decide(each, (), Risk.P1) == "allow" for each in objections
            ),
            scripts=files.digests,
            adopted=frozenset(judge.effects.adopted),
            unparsed=judge.unparsed,
            undoable_paths=frozenset(files.undoable_paths),
        )

    def _decide(self, finding: Finding, approved: Container[str], least_asked: int) -> str:
        # Code that can't be read may hold what a rule forbids, in any mode.
        evades_rules = self._overrides.restrict and finding.rule.startswith(UNREADABLE_RULE)
        decision = finding.decision or ("ask" if finding.risk <= least_asked or evades_rules else "allow")
        return "allow" if decision == "ask" and finding.rule in approved else decision
