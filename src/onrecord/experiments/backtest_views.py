"""A backtest's cases, then and now."""

from typing import Any

from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.values import canonical
from onrecord.store.store import Store, batches


def then_and_now(store: Store, experiment_id: str) -> dict[str, Any]:
    cases = []
    for page in batches(store.find(WorkflowExecution, experiment_id=experiment_id, sealed=True)):
        own = store.contents((one.id for one in page), ["summary", "step", "state", "artifact"])
        sources = store.contents((one.source_execution_id or "" for one in page), ["summary"])
        for execution in page:
            then, now = (
                pieces[-1].value or {} for pieces in (sources[execution.source_execution_id or ""], own[execution.id])
            )
            field = "output" if then.get("decision") is None else "decision"
            values = [piece.value for piece in own[execution.id] if piece.slot != "summary" and not piece.erased]
            live = [
                one["name"] for one in values if one.get("live") or (one.get("read_only") and one["source"] == "live")
            ]
            known = then and now and not execution.cause
            cases.append(
                {
                    "subjects": now.get("subjects", []),
                    "source_execution_id": execution.source_execution_id,
                    "execution_id": execution.id,
                    "then": then.get(field),
                    "now": now.get(field),
                    "changed": canonical(then.get(field)) != canonical(now.get(field)) if known else None,
                    "error": now.get("error"),
                    "live_reads": list(dict.fromkeys(live)),
                }
            )
    cases.sort(key=lambda case: ({True: 0, None: 1, False: 2}[case["changed"]], case["source_execution_id"]))
    outcomes = [case["changed"] for case in cases]
    return {
        "changed": outcomes.count(True),
        "same": outcomes.count(False),
        "failed": outcomes.count(None),
        "cases": cases,
    }
