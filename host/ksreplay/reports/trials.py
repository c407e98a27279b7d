"""The evaluations that a report needs. One that the data does not allow has a reason in place of a result."""

import asyncio
import dataclasses
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ksanalysis import (
    DetectorError,
    Evaluation,
    EvaluationError,
    Fusion,
    Grid,
    NamedTable,
    Noise,
    Plan,
    Settings,
    plan_evaluations,
)
from ksprotocols.errors import Warn
from ksreplay.stages import run_plan

_PLAIN_SETTINGS = {each.name for each in dataclasses.fields(Settings)} - {"fusion", "noise"}
_ADVICE = re.compile(r"(?<=\.) [A-Z][^.]*--[^.]*\.$")
"""A message's last sentence, where it names options of `evaluate` that a report does not have."""


class Trial(NamedTuple):
    data: str
    settings: Settings
    detector: str

    @classmethod
    def of(cls, request: Mapping[str, Any], seed: int) -> "Trial":
        settings = {name: request[name] for name in _PLAIN_SETTINGS & request.keys()}
        if "fusion" in request:
            mixed = request.get("mix_impostors", False)
            settings["fusion"] = Fusion(request["fusion"], request["samples"], mixed)
        if "snr_db" in request:
            settings["noise"] = Noise(request["snr_db"], request["noise_scale"])
        return cls(request["data"], Settings(seed=seed, **settings), request["detector"])


Outcomes = dict[Trial, Evaluation | str]


@dataclasses.dataclass
class Bench:
    warn: Warn
    tables: dict[str, NamedTable]
    outcomes: Outcomes = dataclasses.field(default_factory=dict)

    def rule_out_holds(self, data: str, trials: Iterable[Trial]) -> None:
        """Needs no detector, so it also serves for networks that are not run."""
        named = self.tables[data]
        if named.table.hold_s is None or named.table.ud_s is None:
            needy = (trial for trial in trials if trial.data == data and trial.settings.features == "all")
            reason = f"{named.name} has only down-to-down intervals, and this takes hold times too."
            self.outcomes |= dict.fromkeys(needy, reason)

    def _plan_alike(self, trials: Sequence[Trial]) -> tuple[list[Trial], Plan]:
        """Of one table and one setting, so that they share a split."""
        table, detectors = self.tables[trials[0].data], [trial.detector for trial in trials]
        try:
            return [*trials], plan_evaluations([table], detectors, [trials[0].settings], warn=self.warn)
        except EvaluationError as error:
            if len(trials) > 1:
                return _joined(self._plan_alike([trial]) for trial in trials)
            self.outcomes[trials[0]] = _ADVICE.sub("", str(error))
            return [], Plan()

    def plan(self, trials: Iterable[Trial]) -> tuple[list[Trial], Plan]:
        """The trials that can be made and have not been, in the order of the plan's evaluations."""
        groups: dict[tuple[str, Settings], list[Trial]] = {}
        for trial in itertools.filterfalse(self.outcomes.__contains__, dict.fromkeys(trials)):
            groups.setdefault((trial.data, trial.settings), []).append(trial)
        return _joined(map(self._plan_alike, groups.values()))

    async def run(self, trials: Iterable[Trial], grid: Grid) -> None:
        """Fills `outcomes`. After a detector has failed, halves are tried until it stands alone."""
        planned, plan = await asyncio.to_thread(self.plan, trials)
        try:
            self.outcomes.update(zip(planned, await run_plan(plan, grid) if planned else [], strict=True))
        except DetectorError as error:
            if len(planned) == 1:
                self.outcomes[planned[0]] = str(error)
                self.warn(f"left out of the report: {error}")
                return
            planned.sort(key=lambda trial: trial.detector)
            await self.run(planned[: len(planned) // 2], grid)
            await self.run(planned[len(planned) // 2 :], grid)


def _joined(parts: Iterable[tuple[list[Trial], Plan]]) -> tuple[list[Trial], Plan]:
    """One at a time, so that a plan which grows too large is refused before it fills the memory."""
    joined: list[Trial] = []
    whole = Plan()
    for trials, plan in parts:
        joined, whole = joined + trials, whole + plan
    return joined, whole
