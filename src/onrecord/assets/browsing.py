"""Assets by name, their versions, and where a version is used."""

from itertools import islice

from sqlalchemy import and_, case, func, select

from onrecord.assets.going_live import WRITABLE, registrations_of, why_not_live
from onrecord.assets.views import registration_view
from onrecord.domain.assets import Asset, AssetKind, Registration
from onrecord.domain.executions import Setup
from onrecord.domain.experiments import Criterion, Experiment, ExperimentCandidate
from onrecord.domain.prompts import Prompt
from onrecord.domain.values import printable
from onrecord.domain.views import View, plain
from onrecord.store.assets import current_asset
from onrecord.store.ledger_order import in_ledger_order
from onrecord.store.store import Store, load
from onrecord.store.tables import TABLES

_assets = TABLES[Asset]
_MOST = 200
# What people write and make live comes before what is merely recorded.
_KINDS_IN_ORDER = ("prompt", "policy", "model", "monitor", "evaluator", "dataset", "code", "packages", "artifact")


def catalog(store: Store, kind: str | None, search: str, start: int, limit: int) -> View:
    """Gives a page with the newest version of each name, and the go-live that stands, by kind and name."""
    conditions = store.where(_assets) + ([_assets.c.kind == printable(kind)] if kind else [])
    conditions += [_assets.c.name.icontains(printable(word), autoescape=True) for word in search.split()[:20]]
    key = _assets.c["kind", "name"]
    names = select(*key, func.max(_assets.c.version).label("version")).where(*conditions).group_by(*key)
    order = case({kind: place for place, kind in enumerate(_KINDS_IN_ORDER)}, value=_assets.c.kind), _assets.c.name
    newest = names.order_by(*order).offset(start).limit(limit + 1).subquery()
    same = and_(*store.where(_assets), *(_assets.c[column.name] == column for column in newest.c))
    rows = store.rows(select(_assets.c.body).join_from(newest, _assets, same).order_by(*order))
    shown = [load(Asset, row.body) for row in rows[:limit]]
    go_lives = in_ledger_order(store, Registration, name=[one.name for one in shown])
    standing = {(one.kind, one.name): one for one in go_lives}
    live = {named: registration_view(store, one) for named, one in standing.items()}
    return {
        "items": [plain(one) | {"live": live.get((one.kind, one.name))} for one in shown],
        "next": start + limit if rows[limit:] else None,
    }


def nameable(store: Store, kind: AssetKind) -> list[View]:
    """Lists the newest versions that an experiment may name, by name and then the newest first."""
    own = (one for one in store.find(Asset, newest_first=True, kind=kind) if not one.received)
    return [plain(one) for one in sorted(islice(own, _MOST), key=lambda one: one.name)]


def versions_of(store: Store, asset_id: str) -> View:
    """Lists an asset's versions and go-lives, newest first, and says what making this version live would mean."""
    asset = store.get(Asset, asset_id)
    named = {"kind": asset.kind, "name": asset.name}
    current = current_asset(store, asset.kind, asset.name)
    before = store.last(Asset, version=asset.version - 1, kind=asset.kind, name=asset.name)
    go_lives = islice(in_ledger_order(store, Registration, newest_first=True, **named), _MOST)
    return {
        "go_lives": [registration_view(store, one) for one in go_lives],
        "was_live": bool(registrations_of(store, asset)),
        "obstacle": why_not_live(store, asset),
        "new_variables": sorted(_variables(asset) - _variables(current)) if current else [],
        "writable": asset.kind in WRITABLE,
        "reason": store.value(asset.id, "reason") if asset.kind in WRITABLE else None,
        "items": [plain(one, "spec") for one in islice(store.find(Asset, newest_first=True, **named), _MOST)],
        "registered": current and current.id,
        "before": before and before.id,
    }


def _variables(asset: Asset) -> set[str]:
    return set(Prompt(asset.spec["messages"]).variables) if asset.kind == "prompt" and not asset.received else set()


def uses_of(store: Store, asset_id: str) -> View:
    """Lists the newest experiments that pin a version, with their candidates, and says whether any set-up does."""
    setups = {
        setup.id
        for setup in store.find(Setup)
        if any(pin.id == asset_id for pin in (*setup.configuration.pins, *setup.evaluators))
    }
    candidates: dict[str, list[str]] = {}
    for one in store.find(ExperimentCandidate) if setups else []:
        if one.setup_id in setups:
            candidates.setdefault(one.experiment_id, []).append(one.name)
    for criterion in store.find(Criterion) if store.get(Asset, asset_id).kind == "evaluator" else []:
        if criterion.evaluator.id == asset_id:
            candidates.setdefault(criterion.experiment_id, [])
    using = (
        {"id": one.id, "name": one.name, "created_at": one.created_at, "candidates": candidates.get(one.id, [])}
        for one in store.find(Experiment, newest_first=True)
        if one.id in candidates or asset_id in (pin.id for pin in (one.dataset, *one.evaluators))
    )
    return {"experiments": list(islice(using, _MOST)), "in_a_setup": bool(setups)}
