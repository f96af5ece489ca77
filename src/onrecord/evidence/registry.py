"""Every kind of record, gathered from the subjects that declare them."""

from typing import Any, cast

from onrecord.access import kinds as access
from onrecord.assets import kinds as assets
from onrecord.channels import kinds as channels
from onrecord.domain.access import Role
from onrecord.domain.record import Record
from onrecord.domain.views import View
from onrecord.evidence import kinds as evidence
from onrecord.executions import kinds as executions
from onrecord.experiments import kinds as experiments
from onrecord.intake import kinds as intake
from onrecord.labels import kinds as labels
from onrecord.monitors import kinds as monitors
from onrecord.replays import kinds as replays
from onrecord.scoring import kinds as scoring
from onrecord.store.kinds import Kind
from onrecord.store.store import Store
from onrecord.work import kinds as work

__all__ = ["KINDS", "Kind", "kind_of", "may_read", "view_of"]

_SUBJECTS = (
    experiments, executions, replays, monitors, labels, scoring, assets, intake, work, access, channels, evidence,
)  # fmt: skip
KINDS: list[Kind[Any]] = [kind for subject in _SUBJECTS for kind in vars(subject).values() if isinstance(kind, Kind)]
_BY_PREFIX = {kind.prefix: kind for kind in KINDS}


def kind_of(record_id: str) -> Kind[Any]:
    """Gives the kind of a stored record, by its id."""
    return _BY_PREFIX[record_id.partition("_")[0]]


def view_of(store: Store, record: Record) -> View:
    """Gives any record as the JSON that the command line, the Python API and the server all show."""
    return cast(View, kind_of(record.id).view(store, record))


def may_read(role: Role, reference: str) -> bool:
    """Says whether a role may read the record with this id or short id. Nobody is kept from what is no id."""
    kind = _BY_PREFIX.get(reference.partition("_")[0])
    return kind is None or role in kind.readers
