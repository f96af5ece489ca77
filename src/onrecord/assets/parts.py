"""Resolves what a user wrote for a prompt, model, dataset, policy or evaluator into frozen content."""

import re
from pathlib import Path
from typing import Any

from onrecord.assets import restrictions
from onrecord.assets.design import Part, StoredParts
from onrecord.domain.assets import Asset, AssetKind, Registration, check_asset_name
from onrecord.domain.calls import Message, Model
from onrecord.domain.cases import Roles, only_these
from onrecord.domain.code import FrozenCode
from onrecord.domain.conversations import readable
from onrecord.domain.errors import BadInput, NotFound, suggestion
from onrecord.domain.prompts import Prompt
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import freeze_evaluator
from onrecord.providers import freeze_model
from onrecord.providers.wire.turns import turns_in
from onrecord.readers.code import Source, freeze_reference
from onrecord.readers.datasets import dataset_from_rows, read_dataset
from onrecord.readers.experiment_file import DatasetEntry, FileEntry, MessageEntry, at, parse, plain_params
from onrecord.readers.images import read_image
from onrecord.readers.plain_text import read_text
from onrecord.readers.yaml_values import Document, Place, read_yaml
from onrecord.store.assets import asset_names, find_asset, make_current
from onrecord.store.store import Store
from onrecord.work.listener import Listener


def is_version(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[^\n{}@]{1,200}@[0-9]+", value) is not None


class Parts:
    """Paths are relative to `folder`. Without a folder, no file is read and no code is taken."""

    def __init__(self, store: Store, document: Document, folder: Path | None, listener: Listener) -> None:
        self.store, self.document, self.folder, self.listener = store, document, folder, listener
        self.stored = StoredParts(store)
        self._made: dict[tuple[AssetKind, str], Part] = {}
        self.described: dict[str, dict[str, Any]] = {}  # each workflow that has been imported, by its code

    @property
    def is_remote(self) -> bool:
        return self.folder is None

    def path(self, name: str) -> Path:
        if self.folder is None:
            raise BadInput("A file cannot be named here. Upload it as an asset and refer to it as name@version.")
        return self.folder / Path(name).expanduser()

    def registered(self, kind: AssetKind, reference: str) -> Part:
        try:
            return self.stored[find_asset(self.store, kind, reference).id]
        except NotFound as error:
            if kind == "model" and error.way_out and self.has_a_servers_models:
                error.way_out = WayOut("add_connection")
            raise

    @property
    def has_a_servers_models(self) -> bool:
        """Tells whether the stored models are a server's, to which only its operator can add."""
        return self.is_remote

    def registered_names(self, kind: AssetKind) -> set[str]:
        return {one.name for one in self.store.find(Registration, kind=kind)}

    def defined(self, kind: AssetKind) -> dict[str, Any]:
        """Resolves the prompts or models that the document itself defines."""
        return dict(self.document.value.get(f"{kind}s") or {}) if isinstance(self.document.value, dict) else {}

    def named(self, kind: AssetKind, name: str) -> Part:
        """Finds a prompt or model that the document defines, or else a registered one."""
        section, defined = f"{kind}s", self.defined(kind)
        if name not in defined:
            if defined and not is_version(name) and name not in asset_names(self.store, kind):
                raise BadInput(f"No {kind} is named {name!r}. {suggestion(name, defined)}")
            return self.registered(kind, name)
        if (kind, name) not in self._made:
            make = self.prompt if kind == "prompt" else self.new_model
            self._made[kind, name] = make(name, defined[name], (section, name))
        return self._made[kind, name]

    def prompt(self, name: str, value: Any, place: Place) -> Part:
        with at(self.document, *place):
            if is_version(value):
                return self.registered("prompt", value)
            if isinstance(value, dict):
                path = self.path(parse(FileEntry, value, self.document, place).file)
                if path.suffix.lower() in (".yaml", ".yml", ".json"):
                    chat = read_yaml(path)
                    if not isinstance(chat.value, list):
                        raise BadInput(f"{path} should hold a list of {{role, content}} messages.")
                    return Parts(self.store, chat, path.parent, self.listener).prompt(name, chat.value, ())
                value = read_text(path)
            if isinstance(value, str):
                value = [{"role": "user", "content": value}]
            if not isinstance(value, list) or not value:
                raise BadInput("A prompt is text, {file: PATH}, or a list of {role, content} messages.")
            entries = [parse(MessageEntry, one, self.document, (*place, index)) for index, one in enumerate(value)]
            messages = [self._message(entry) for entry in entries]
            turns_in(messages, rendered=False)
            if not any(readable(message).strip() for message in messages):
                raise BadInput('The prompt is empty. Write one, such as "{{ question }}".')
            if self.is_remote:
                restrictions.check_template(messages)
            Prompt(messages)
            return Part("prompt", check_asset_name(name, "prompt"), {"messages": messages})

    def new_model(self, name: str, value: Any, place: Place) -> Part:
        with at(self.document, *place):
            if is_version(value) or (self.is_remote and isinstance(value, str)):
                return self.registered("model", value)
            if self.is_remote:
                raise BadInput("A model cannot be defined here. Name one of the server's connections.")
            if isinstance(value, dict) and isinstance(value.get("params"), dict):
                value = value | {"params": plain_params(value["params"])}
            model = parse(Model, value, self.document, place)
            if model.provider == "local" and self.path(model.model).is_dir():
                model = model.model_copy(update={"model": str(self.path(model.model).resolve())})
            return Part("model", check_asset_name(name, "model"), freeze_model(model).model_dump(exclude_none=True))

    def policy(self, name: str, value: str | FileEntry) -> Part:
        if isinstance(value, str):
            return self.registered("policy", value)
        return Part("policy", check_asset_name(name, "policy"), {"text": self._text(value)})

    def dataset(self, entry: DatasetEntry, columns: Roles | None, name: str, *, optional_columns: bool = False) -> Part:
        """Resolves a dataset. With `optional_columns`, a role applies only where the dataset has that column."""
        if (entry.file is None) == (entry.rows is None):
            raise BadInput("A dataset is a file's path, name@version, {file: PATH} or {rows: [...]}.")
        if entry.file and (is_version(entry.file) or self.is_remote):
            part = self.registered("dataset", entry.file)
            wanted = entry.columns or ({} if optional_columns else columns or {})
            if wanted.items() <= only_these(part.roles).items():
                return part
            entry = DatasetEntry(rows=list(part.rows(self.store)), columns=only_these(part.roles) | wanted)
            name = part.name

        def read(roles: Roles | None) -> Any:
            if entry.file is None:
                return dataset_from_rows(entry.rows or [], columns=roles)
            options = entry.model_dump(include={"sheet", "header_row", "encoding"})
            return read_dataset(self.path(entry.file), columns=roles, **options)

        dataset = read(entry.columns or (None if optional_columns else columns))
        if optional_columns and columns and not entry.columns:
            shared: Roles = {role: name for role, name in columns.items() if name in dataset.columns + dataset.paths}
            if not shared.items() <= dataset.roles.items():
                dataset = read(shared)
        for note in dataset.notes:
            self.listener.warning(note)
        spec = {"columns": dataset.columns, "roles": dataset.roles, "count": dataset.count}
        return Part("dataset", check_asset_name(name, "dataset"), spec, file=dataset)

    def evaluator(self, value: Any) -> Part:
        """Resolves an evaluator. A bare name is a file of settings, a type, or else a stored evaluator."""
        if is_version(value):
            return self._stored_evaluator(value)
        if isinstance(value, str) and value.endswith((".yaml", ".yml", ".json")):
            settings = read_yaml(self.path(value))
            with at(settings):
                beside = Parts(self.store, settings, self.path(value).parent, self.listener)
                return beside.evaluator(settings.value if isinstance(settings.value, dict) else None)
        if not isinstance(value, str | dict):
            raise BadInput("An evaluator is a type such as exact_match, or a mapping with `type`.")
        try:
            if self.is_remote:
                restrictions.check_evaluator({"type": value} if isinstance(value, str) else value)
            spec = freeze_evaluator(value, self)
        except BadInput:
            if isinstance(value, str) and value in asset_names(self.store, "evaluator"):
                return self._stored_evaluator(value)
            raise
        return Part("evaluator", check_asset_name(spec["name"], "evaluator"), spec)

    def _stored_evaluator(self, reference: str) -> Part:
        stored = self.registered("evaluator", reference)
        if stored.as_computed_here is not stored:
            self.listener.warning(
                f"The scoring of {reference} has changed since it was stored, so its settings make a new version."
            )
        return stored.as_computed_here

    def source(self, reference: str) -> Source:
        if self.is_remote:
            raise BadInput("Code cannot be named here. Run this from the command line, where the code is.")
        source = freeze_reference(reference, self.path(""))
        if source.secrets:
            raise BadInput(
                f"{source.secrets[0]} holds what looks like a secret, and the code would be stored. "
                "Read it from an environment variable instead."
            )
        return source

    def code(self, reference: str) -> FrozenCode:
        return self.source(reference).code

    def text(self, path: str) -> str:
        return read_text(self.path(path))

    def model(self, name: str) -> Model:
        return Model(**self.named("model", name).spec)

    def _text(self, value: str | FileEntry) -> str:
        return value if isinstance(value, str) else self.text(value.file)

    def _message(self, entry: MessageEntry) -> Message:
        if entry.content is None and not entry.tool_calls:
            raise BadInput("A message needs `content`, or else an assistant's `tool_calls`.")
        if isinstance(entry.content, list):
            content: Any = [self._content_part(part) for part in entry.content]
        else:
            content = entry.content and self._text(entry.content)
        others = {name: value for name in ("name", "tool_calls", "tool_call_id") if (value := getattr(entry, name))}
        return {"role": entry.role, "content": content} | others

    def _content_part(self, part: dict[str, Any]) -> dict[str, Any]:
        """Gives the part with the file that it names inside it, so that the prompt's version holds the image."""
        match part:
            case {"type": "text", "text": {"file": str(name)}}:
                return part | {"text": self.text(name)}
            case {"type": "image_url", "image_url": {"url": {"file": str(name)}} as image}:
                return part | {"image_url": image | {"url": read_image(self.path(name))}}
            case {"type": str()}:
                return part
        raise BadInput("Each part of a message's content needs a `type`, such as text or image_url.")


def check_registrable(kind: str) -> str:
    kinds = ("prompt", "model", "dataset", "policy", "evaluator", "monitor")
    if kind not in kinds:
        raise BadInput(f"{kind!r} cannot be registered. {suggestion(kind, kinds)}")
    return kind


def register(store: Store, kind: str, name: str, path: Path, listener: Listener, **dataset_options: Any) -> Asset:
    """Stores a version and makes it the one that applications get."""
    check_registrable(kind)
    document = read_yaml(path) if kind in ("model", "evaluator") else Document(str(path), None, {})
    parts, value = Parts(store, document, path.parent, listener), document.value
    if kind == "prompt":
        part = parts.prompt(name, {"file": path.name}, ())
    elif kind == "model":
        part = parts.new_model(name, value, ())
    elif kind == "policy":
        part = parts.policy(name, FileEntry(file=path.name))
    elif kind == "dataset":
        part = parts.dataset(parse(DatasetEntry, {"file": path.name, **dataset_options}), None, name)
    else:
        with at(document):
            part = parts.evaluator({"name": name} | (value if isinstance(value, dict) else {"type": value}))
    part.name = name
    asset = part.save(store)
    make_current(store, asset)
    return asset
