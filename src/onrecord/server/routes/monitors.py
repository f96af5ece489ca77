"""The state of a tenant's monitors. A monitor is added as an asset, and its alerts are records."""

from onrecord.monitors.monitor_views import Monitoring
from onrecord.server.auth import Viewer
from onrecord.server.responses import Json, api_router

router = api_router("Monitors")


@router.get("/monitors", response_model=Monitoring)
def show_monitors(requester: Viewer) -> Json:
    """Gives each monitor as of its last check, and the alerts that are open."""
    return Json(requester.workspace.monitoring())
