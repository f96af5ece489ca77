"""One module for each part of Studio. A GET changes nothing, but for the return from single sign-on."""

from onrecord.studio.routes import (
    assets,
    audit,
    backtests,
    cases,
    drafting,
    evidence,
    executions,
    experiments,
    labels,
    leaderboards,
    mending,
    monitors,
    records,
    replays,
    signing_in,
    static,
    tokens,
    workflows,
)

# `drafting` has /experiments/new, which must come before /experiments/ID.
_MODULES = (
    static,
    signing_in,
    tokens,
    audit,
    drafting,
    experiments,
    mending,
    cases,
    leaderboards,
    labels,
    executions,
    workflows,
    monitors,
    backtests,
    replays,
    assets,
    evidence,
    records,
)
ROUTERS = [module.router for module in _MODULES]
