"""Puts findings and causes into words. Without the names of decisions and actions, the words are impersonal."""

from collections.abc import Sequence

from onrecord.analysis.wording import counted, dollars, figure, listed
from onrecord.domain.assets import Pin
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import LATENCY
from onrecord.domain.monitors import (
    BUDGET_DAYS,
    NO_DECISION,
    RARE_DECISION,
    Cause,
    Finding,
    Limit,
    MonitorSettings,
    Move,
)
from onrecord.domain.replays import DriftStudy
from onrecord.replays.decisions import percent
from onrecord.store.store import Store

UNNAMED = {NO_DECISION: "executions with no decision", RARE_DECISION: "rare or free-text decisions"}
STUCK_AT = {
    "checking": "The monitor cannot check this workflow.",
    "scoring": "The monitor cannot score this workflow's executions.",
    "studying": "The monitor cannot run its drift study.",
    "pricing": "The monitor cannot check the limit on cost.",
    "notifying": "The monitor cannot deliver its notifications.",
}


def limit_in_words(metric: str, limit: Limit) -> str:
    return (
        f"{'latency' if metric == LATENCY else 'cost'} {'≤' if limit.inclusive else '<'} {figure(metric, limit.bound)}"
    )


def settings_in_words(settings: MonitorSettings) -> list[tuple[str, str]]:
    """Gives a monitor's settings as named facts. One that is not set is empty."""
    drift, budget = settings.drift, settings.budget_usd
    scored = ", ".join(map(str, settings.evaluators))
    days, hours = divmod(drift.every_hours if drift else 0, 24)
    every = counted(24 * days + hours, "hour") if hours else counted(days, "day")
    return [
        ("Workflow", settings.workflow + ("" if settings.enabled else " (the monitor is switched off)")),
        ("Scores", scored and f"{percent(settings.sample)} of executions, with {scored}"),
        ("Limits", ", ".join(limit_in_words(metric, limit) for metric, limit in settings.limits.items())),
        ("Drift study", f"Every {every}, of {counted(drift.executions, 'execution')}" if drift else ""),
        ("Budget", "" if budget is None else f"{dollars(budget)} in any {BUDGET_DAYS} days"),
        ("Notifies", ", ".join(settings.notify)),
    ]


def finding_in_words(finding: Finding, names: Sequence[str | None] = ()) -> str:
    """Says what was noticed. `names` are the decisions or actions of the finding's moves, where they may be shown."""
    match finding.signal:
        case "served_model":
            return f"A model that was not seen before is answering: {finding.name}."
        case "drift":
            return "Earlier executions now come out differently when they are replayed."
        case "silence":
            when = f"{finding.since[:16].replace('T', ' ')} UTC"
            return f"Executions came again at {when}." if finding.is_return else f"No execution has ended since {when}."
        case "stuck":
            return f"The monitor is no longer stuck at {finding.name}." if finding.is_return else STUCK_AT[finding.name]
    move = finding.moves[0]
    if finding.limit:
        broken = f"{round(move.after * move.after_count):,} of {counted(move.after_count, 'execution')}"
        limit = limit_in_words(finding.name, finding.limit)
        if finding.is_return:
            return f"That has ended: {broken} since broke the limit {limit}."
        return f"{broken} broke the limit {limit}, where {percent(move.before)} may."
    named = zip(finding.moves, names or [None] * len(finding.moves), strict=True)
    told = [(move, name) for place, (move, name) in enumerate(named) if move.rose or not place]
    return " ".join(f"{_subject(finding, move, name)} {_moved(finding, move)}." for move, name in told)


def _subject(finding: Finding, move: Move, name: str | None) -> str:
    if finding.signal == "score":
        return f"The mean of {finding.name}"
    named = f"one {finding.signal}" if name is None else f"the {finding.signal} “{name[:80]}”"
    others = {"failure": "executions that fail", "unscored": f"executions with no score for {finding.name}"}
    return f"The share of {UNNAMED.get(move.key) or others.get(finding.signal, named)}"


def level_in_words(signal: str, name: str, level: float) -> str:
    return figure(name, level) if signal == "score" else percent(level)


def level_since(finding: Finding, count: int, mean: float) -> str:
    return f"In the {counted(count, 'execution')} since, it is {level_in_words(finding.signal, finding.name, mean)}."


def _moved(finding: Finding, move: Move) -> str:
    before, after = (level_in_words(finding.signal, finding.name, level) for level in (move.before, move.after))
    verb = ("rose" if move.rose else "fell") + " back" * finding.is_return
    return f"{verb} from {before} to about {after}"


def version_in_words(pin: Pin) -> str:
    return {"code": f"the code {pin}", "packages": "other installed packages"}.get(pin.kind, f"the {pin.kind} {pin}")


def cause_in_words(store: Store, cause: Cause) -> str:
    versions = listed([version_in_words(pin) for pin in cause.versions] or [""])
    models = listed(cause.served_models or [""])
    study = store.get(DriftStudy, cause.study_id) if cause.study_id else None
    replayed = f"The drift study {short_id(study.id)} of earlier executions" if study else ""
    match cause.kind:
        case "version":
            through = f" It asks for another model, so {models} answers." if models else ""
            return f"Likely cause: a version that went live. The workflow began to use {versions} then.{through}"
        case "served_model":
            return f"Likely cause: another served model. {models} began to answer then."
        case "model":
            return f"Likely cause: the model behaves differently under the same name. {replayed} drifted."
        case "evaluator":
            return (
                f"Likely cause: the judge scores differently, though its version is the same. {replayed} gave their "
                "unchanged outputs other scores."
            )
        case "inputs":
            unversioned = " It could also be a prompt or code of which the record has no version."
            return (
                f"Likely cause: the inputs changed, which includes what the workflow reads. {replayed} is stable, and "
                f"no new version or served model came into use.{unversioned if study and study.stepwise else ''}"
            )
    if versions:
        other = f"{models} began to answer" if models else f"{replayed[0].lower()}{replayed[1:]} drifted"
        return f"The cause cannot be told: the workflow began to use {versions} then, and also {other}."
    unknown = "The cause cannot be told. No new version or served model came into use then."
    if study and study.findings and study.findings.verdict == "drifted":
        return f"{unknown} {replayed} drifted, but that alone does not account for this change."
    if study and study.findings:
        return f"{unknown} {replayed} is {study.findings.verdict}, which does not settle it."
    return unknown
