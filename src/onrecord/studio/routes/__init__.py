"""One module for each part of Studio. A GET changes nothing."""

from onrecord.studio.routes import (
    access,
    assets,
    cases,
    drafting,
    evidence,
    executions,
    experiments,
    labels,
    leaderboards,
    mending,
    records,
    replays,
)

# `drafting` has /experiments/new, which must come before /experiments/ID.
_MODULES = (
    access,
    drafting,
    experiments,
    mending,
    cases,
    leaderboards,
    labels,
    executions,
    replays,
    assets,
    evidence,
    records,
)
ROUTERS = [module.router for module in _MODULES]
