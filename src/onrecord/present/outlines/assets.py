"""The outlines of an asset and of a tenant's connections."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from onrecord.domain.ids import short_id
from onrecord.domain.monitors import MonitorSettings
from onrecord.monitors.wording import settings_in_words
from onrecord.present.outline import Facts, Outline, Section, Table, View, made, message, pin, pins, wrapping

if TYPE_CHECKING:
    from onrecord.assets.views import AssetView


def asset(view: AssetView) -> Outline:
    facts = Facts([("Digest", view["digest"]), ("Created", made(view))])
    content = _packages(view["spec"]) if view["kind"] == "packages" else Facts(view["spec"].items())
    command = ["list", "executions", "--uses", f"{view['kind']}:{pin(view)}"]
    if view["kind"] == "monitor":
        content, command = _monitor(view["spec"]), ["monitor"]
    return Outline(
        pin(view),
        [Section("", [facts, content])],
        [command],
        record=view,
        tags=[view["kind"], "registered" if view["registered"] else ""],
    )


def revised(view: AssetView) -> Outline:
    live = ["make-live", short_id(view["id"]), "--reason", "WHY"]
    return message(f"Stored {pin(view)}. Applications do not get it until it is made live.", next=[live])


def made_live(view: View) -> Outline:
    if view["kind"] == "monitor":
        return message(f"The monitor {pin(view)} is live.", next=[["monitor"]])
    history = ["audit", "--asset", f"{view['kind']}:{view['name']}"]
    return message(f"Applications now get the {view['kind']} {pin(view)}.", next=[history])


def _monitor(spec: View) -> Facts:
    return Facts(settings_in_words(MonitorSettings.model_validate(spec)))


def _packages(spec: View) -> Table:
    rows = [[name, one["version"], one.get("origin", "index")] for name, one in spec["packages"].items()]
    return Table([wrapping("Package"), "Version", "Origin"], [["python", spec["python"], ""], *rows])


def connections(found: Sequence[View]) -> Outline:
    if not found:
        add = ["connection", "add", "NAME", "--provider", "openai", "--model", "MODEL"]
        return message("This tenant has no connections.", next=[add])
    table = Table(
        [wrapping("Name"), "Provider", *map(wrapping, ["Model", "Address", "Key from"])],
        [[one[key] or "" for key in ("name", "provider", "model", "base_url", "api_key_env")] for one in found],
    )
    return message(table, next=[["show", short_id(found[0]["asset_id"])]])


def configuration_facts(configuration: View) -> list[tuple[str, object]]:
    return [
        ("Column", configuration["column"]),
        ("Code", pins([configuration["code"]])),
        ("Packages", pins([configuration.get("installed")])),
        *((key.capitalize(), pins(configuration[key].values())) for key in ("prompts", "models", "policies")),
        ("Evaluators", pins(configuration["evaluators"])),
        ("Parameters", configuration["params"]),
        ("Dataset", pins([configuration["dataset"]])),
    ]
