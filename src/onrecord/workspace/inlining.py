"""Writes a definition's files into it, so that a server can run it. The server checks it as it does any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from onrecord.assets.parts import Parts, is_version
from onrecord.domain.cases import Roles
from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode
from onrecord.evaluators.base import named_file
from onrecord.evaluators.catalog import BUILT_IN, ENTRY_POINTS
from onrecord.experiments.binding import dataset_name
from onrecord.experiments.preflight import check_no_secret
from onrecord.readers.experiment_file import DatasetEntry, ExperimentFile, at, parse
from onrecord.readers.plain_text import read_text
from onrecord.readers.yaml_values import Document, read_yaml
from onrecord.store.pinned import scratch
from onrecord.work.listener import Listener


def needs_this_machine(document: Document, folder: Path) -> bool:
    """Says whether a definition brings code, a model or an evaluator of its own, which no server would run."""
    file = parse(ExperimentFile, document.value, document)
    candidates = file.candidates or []
    if file.workflow or any(one.workflow for one in candidates):
        return True
    evaluators = [*file.evaluators, *(entry for one in candidates for entry in one.evaluators or ())]
    with at(document, "evaluators"):
        settings = [inlined_evaluator(entry, folder) for entry in evaluators]
    return any(isinstance(model, dict) for model in file.models.values()) or any(map(_is_own, settings))


def _is_own(evaluator: Any) -> bool:
    settings = evaluator if isinstance(evaluator, dict) else {"type": evaluator}
    kind, brings_weights = str(settings.get("type")), settings.get("method") == "model" and "model" in settings
    return (
        kind == "python" or brings_weights or (kind not in BUILT_IN and kind in entry_points(group=ENTRY_POINTS).names)
    )


def inlined_definition(document: Document, folder: Path, listener: Listener) -> dict[str, Any]:
    file, value = parse(ExperimentFile, document.value, document), dict(document.value)
    with _reading(document, folder, listener) as parts:
        with at(document, "dataset"):
            value["dataset"] = _dataset(parts, file.dataset, file.columns, dataset_name(file.dataset, file.name))
        value["prompts"] = {
            name: prompt if is_version(prompt) else parts.prompt(name, prompt, ("prompts", name)).spec["messages"]
            for name, prompt in file.prompts.items()
        }
        with at(document):  # the server cannot tell this machine's secrets
            check_no_secret([value["prompts"], [[one.params, one.metadata] for one in file.candidates or ()]])
        value["evaluators"] = [inlined_evaluator(entry, folder) for entry in file.evaluators]
        if file.candidates is not None:
            value["candidates"] = [dict(one) for one in value["candidates"]]
        for index, entry in enumerate(file.candidates or ()):
            with at(document, "candidates", index):
                if entry.dataset and entry.dataset.file:
                    own = _dataset(parts, entry.dataset, None, dataset_name(entry.dataset, file.name))
                    value["candidates"][index]["dataset"] = own
                if entry.evaluators:
                    value["candidates"][index]["evaluators"] = [
                        inlined_evaluator(one, folder) for one in entry.evaluators
                    ]
    return value


def inlined_dataset(entry: DatasetEntry, listener: Listener) -> dict[str, Any]:
    with _reading(Document("The dataset", None, {}), Path(), listener) as parts:
        return _dataset(parts, entry, None, dataset_name(entry, "cases"))


def inlined_evaluator(entry: Any, folder: Path) -> Any:
    """Returns an evaluator's name as it is, and settings with the file of their rubric or schema read."""
    if isinstance(entry, str) and entry.endswith((".yaml", ".yml", ".json")):
        path = folder / Path(entry).expanduser()
        entry, folder = read_yaml(path).value, path.parent
    if not isinstance(entry, dict):
        return entry
    if rubric := named_file(entry.get("rubric")):
        entry = entry | {"rubric": read_text(folder / Path(rubric).expanduser())}
    if schema := named_file(entry.get("schema")):
        try:
            entry = entry | {"schema": decode(read_text(folder / Path(schema).expanduser()))}
        except (ValueError, RecursionError) as error:
            raise BadInput(f"The schema in {schema} is not JSON: {error}.") from None
    return entry


def inlined_monitor(path: Path) -> Any:
    settings = read_yaml(path).value
    if not isinstance(settings, dict) or not isinstance(settings.get("evaluators"), list):
        return settings
    return settings | {"evaluators": [inlined_evaluator(entry, path.parent) for entry in settings["evaluators"]]}


def inlined_prompt(name: str, path: Path, listener: Listener) -> list[dict[str, str]]:
    with _reading(Document(str(path), None, {}), path.parent, listener) as parts:
        messages: list[dict[str, str]] = parts.prompt(name, {"file": path.name}, ()).spec["messages"]
    return messages


@contextmanager
def _reading(document: Document, folder: Path, listener: Listener) -> Iterator[Parts]:
    """Gives Parts that read files and know no stored asset."""
    with scratch("default") as empty:
        yield Parts(empty, document, folder, listener)


def _dataset(parts: Parts, entry: DatasetEntry, columns: Roles | None, name: str) -> dict[str, Any]:
    if entry.file is None or is_version(entry.file):
        return {key: value for key, value in entry if value is not None}
    dataset = parts.dataset(entry, columns, name)
    return {"name": name, "rows": list(dataset.rows(parts.store))} | (
        {"columns": entry.columns} if entry.columns else {}
    )
