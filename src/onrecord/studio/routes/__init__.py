"""One module for each part of Studio. A GET changes nothing."""

from onrecord.studio.routes import (
    access,
    assets,
    drafting,
    evidence,
    executions,
    experiments,
    labels,
    leaderboards,
    records,
    replays,
)

# `drafting` has /experiments/new, which must come before /experiments/ID.
_MODULES = (access, drafting, experiments, leaderboards, labels, executions, replays, assets, evidence, records)
ROUTERS = [module.router for module in _MODULES]
