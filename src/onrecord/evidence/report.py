"""The page in a bundle that says in plain words what it holds. It shows only content that the bundle discloses."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from onrecord.analysis.wording import counted, figure, p_text
from onrecord.domain.evidence import TreeHead
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.values import as_text, printable
from onrecord.evidence.selection import Selection
from onrecord.evidence.views import view_of
from onrecord.executions.views import execution_views
from onrecord.store.pinned import Pinned, kind_of

_SHOWN, _LONGEST = 200, 4000


def _text(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "… (records.jsonl has it all)"


def _when(moment: str) -> str:
    return moment[:16].replace("T", " ") + " UTC"


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"text": _text, "when": _when, "p": p_text}
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))


def report(
    store: Pinned, chosen: Selection, head: TreeHead, key_id: str, withheld: int, erased: int
) -> Iterator[bytes]:
    target = chosen.target
    own = [] if target else sorted(key for key in chosen.whole if kind_of(key) is WorkflowExecution)
    rows = () if target else (place for key in sorted(chosen.parts) for place in _rows(chosen, key))
    page = _template().generate(
        kind=target.prefix if target else "subject",
        view=target and view_of(store, target),
        experiment=store.get(Experiment, target.experiment_id) if isinstance(target, Leaderboard) else None,
        subject=chosen.subject,
        executions=list(execution_views(store, store.find(WorkflowExecution, id=own[-_SHOWN:], newest_first=True))),
        execution_count=len(own),
        rows=[piece.value for piece in store.at(islice(rows, _SHOWN)).values() if not piece.erased],
        records=len(chosen.records),
        exported_by=store.actor,
        head=head,
        key_id=key_id,
        withheld=withheld,
        erased=erased,
        shown=_SHOWN,
        figure=figure,
        counted=counted,
    )
    return (printable(chunk).encode() for chunk in page)


def _rows(chosen: Selection, owner: str) -> list[tuple[str, int]]:
    return [(owner, position) for position in sorted(chosen.parts[owner])] if owner.startswith("asset_") else []
