"""The figures of each workflow's last 24 hours, its open alerts and its monitors' last checks, as Prometheus gauges."""

from datetime import datetime

from prometheus_client import CollectorRegistry, Gauge

from onrecord.executions.trends import Trend
from onrecord.workspace.browsing import Browsing


class WorkflowMetrics:
    """Is made for one scrape, so that no series outlives what it counted. An unknown figure has no series."""

    def __init__(self, browse: Browsing) -> None:
        self.registry = CollectorRegistry()
        scorer = "metric", "evaluator", "version"
        self._executions = self._gauge("executions", "Production executions", "status")
        self._decisions = self._gauge("decisions", "Executions with a common decision", "decision")
        self._others = self._gauge("other_decisions", "Executions with any other decision")
        self._scores = self._gauge("score_mean", "The mean score", *scorer)
        self._scored = self._gauge("scored_executions", "Executions that were scored", *scorer)
        self._cost = self._gauge("cost_usd", "The sum of the known costs")
        self._priced = self._gauge("priced_executions", "Executions whose cost is known")
        self._latency = self._gauge("latency_seconds", "The median and 95th percentile of latency", "percentile")
        self._add_monitors(browse)
        for trend in browse.published_trends():
            self._add(trend)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        said = f"{meaning}, in the last 24 hours."
        return Gauge(f"onrecord_workflow_{name}", said, ["workflow", *labels], registry=self.registry)

    def _add_monitors(self, browse: Browsing) -> None:
        own, labels = self.registry, ["monitor", "workflow"]
        alerts = Gauge("onrecord_alerts_open", "Alerts that nobody has reviewed.", ["workflow"], registry=own)
        checks = Gauge("onrecord_monitor_checked_timestamp_seconds", "The last check, or 0.", labels, registry=own)
        for monitor, workflow, checked_at in browse.last_checks():
            checks.labels(monitor, workflow).set(datetime.fromisoformat(checked_at).timestamp() if checked_at else 0)
            alerts.labels(workflow).set(0)
        for workflow, count in browse.open_alert_counts().items():
            alerts.labels(workflow).set(count)

    def _add(self, trend: Trend) -> None:
        total = trend["total"]

        def put(gauge: Gauge, value: float | None, *labels: str) -> None:
            if value is not None:
                gauge.labels(trend["workflow"], *labels).set(value)

        put(self._executions, total["ended"] - total["failed"], "succeeded")
        put(self._executions, total["failed"], "failed")
        put(self._executions, total["executions"] - total["ended"], "running")
        for decision, count in zip(trend["decisions"], total["decisions"], strict=True):
            put(self._decisions, count, decision["text"])
        put(self._others, total["other_decisions"])
        for score, mean, count in zip(trend["scores"], total["scores"], total["scored"], strict=True):
            scorer = score["metric"], f"{score['evaluator']['name']}@{score['evaluator']['version']}", score["version"]
            put(self._scores, mean, *scorer)
            put(self._scored, count, *scorer)
        put(self._cost, total["cost_usd"])
        put(self._priced, total["priced"])
        for percentile, milliseconds in (("50", total["median_ms"]), ("95", total["p95_ms"])):
            put(self._latency, milliseconds and milliseconds / 1000, percentile)
