"""The answer of a verification."""

import math
from dataclasses import dataclass
from typing import Any

from ksanalysis.profiles import Decision


def describe_decision(decision: Decision) -> str:
    score = f"score {decision.score:.6g}" if math.isfinite(decision.score) else "no score: a key was lost"
    who = f"{decision.subject!r}, " if decision.subject else ""
    answer = "accept" if decision.accepted else "reject"
    return f"{answer}  {who}session {decision.session}, rep {decision.rep}: {score}"


@dataclass(frozen=True)
class Verdict:
    """True only if it is an acceptance."""

    decisions: list[Decision]
    threshold: float

    @property
    def accepted(self) -> bool:
        """Whether there was an attempt, and every one was accepted."""
        return bool(self.decisions) and all(decision.accepted for decision in self.decisions)

    def __bool__(self) -> bool:
        return self.accepted

    def describe(self) -> str:
        passed = sum(decision.accepted for decision in self.decisions)
        return (
            f"{'Accepted' if self else 'Rejected'}: {passed:,} of {len(self.decisions):,} attempts scored at "
            f"or below the threshold of {self.threshold:.6g}"
        )

    def as_json(self) -> dict[str, Any]:
        attempts = [
            each._asdict() | {"score": each.score if math.isfinite(each.score) else None}
            for each in self.decisions
        ]
        return {"accepted": self.accepted, "threshold": self.threshold, "attempts": attempts}
