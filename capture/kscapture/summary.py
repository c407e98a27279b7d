"""Findings in words."""

from collections import Counter

from kscapture.findings import Drop, Findings, Flow, Oddity

_LISTED = 8
_WORRYING = {
    Oddity.SNAPPED: "Capture with no snap length (-s 0)",
    Oddity.MISSING: "The capture missed packets, or a file of its ring is absent",
    Oddity.BACKWARDS: "Intervals that span them may be wrong",
    Oddity.UNREADABLE: "They were skipped",
    Oddity.UNDECRYPTED: "Their rows are unlabelled, in a run of their own",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: list[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more


def files(findings: Findings) -> str:
    return listing(list(map(str, findings.paths)))


def _troubles(flows: list[Flow]) -> list[str]:
    dropped: Counter[Drop] = Counter()
    oddities: Counter[Oddity] = Counter()
    for flow in flows:
        dropped.update(flow.dropped)
        oddities.update(flow.oddities)
    return [
        *(f"{count(dropped[why], 'row')} dropped: {why.value}" for why in Drop if dropped[why]),
        *(f"{odd.value}: {oddities[odd]:,}. {advice}" for odd, advice in _WORRYING.items() if oddities[odd]),
    ]


def warnings(findings: Findings, run: str) -> list[str]:
    """What bears on one run. A flow that finished no row may belong to any."""
    return findings.warnings + _troubles(
        [flow for flow in findings.flows if run in flow.runs or not flow.runs]
    )


def contents(findings: Findings) -> str:
    """What a capture holds, for a user who expected keystrokes."""
    kinds = findings.others.copy()
    for flow in findings.flows:
        kinds[f"{flow.protocol} over {flow.transport.upper()}"] += flow.packets
    listed = listing([f"{number:,} {kind}" for kind, number in kinds.most_common()])
    holds = f"It holds {count(findings.packets, 'packet')}" + (f": {listed}" if listed else "")
    advice = "Capture the interface that carries the replay or the session, from before it begins"
    return "\n".join(
        [f"{holds}.", *(f"{line}." for line in findings.warnings + _troubles(findings.flows)), f"{advice}."]
    )
