"""Asset versions, and a configuration made of them, in a form that need not be stored yet."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from onrecord.domain.assets import Asset, AssetKind, Pin
from onrecord.domain.calls import Model
from onrecord.domain.cases import Roles, Row
from onrecord.domain.errors import Forbidden
from onrecord.domain.executions import Configuration, Setup, Site
from onrecord.domain.experiments import ExperimentCandidate
from onrecord.domain.field_paths import cell_at, leads_into
from onrecord.domain.prompts import Prompt
from onrecord.evaluators import is_outdated, settings_of
from onrecord.readers.datasets import Dataset
from onrecord.store.assets import dataset_rows, put_asset, put_dataset, put_setup
from onrecord.store.store import Store
from onrecord.workflows.adapters import Adapter, ColumnAdapter, PromptAdapter, WorkflowAdapter


@dataclass(eq=False)
class Part:
    """An asset version that may not be stored yet."""

    kind: AssetKind
    name: str
    spec: dict[str, Any]
    stored: Asset | None = None
    file: Dataset | None = None

    @classmethod
    def of(cls, asset: Asset) -> "Part":
        return cls(asset.kind, asset.name, asset.spec, asset)

    @property
    def roles(self) -> Roles:
        roles: Roles = self.spec["roles"]
        return roles

    @cached_property
    def as_computed_here(self) -> "Part":
        """Returns this evaluator, or the same settings at this installation's revision if that is another."""
        if (self.stored and self.stored.received) or not is_outdated(self.spec):  # a sender's settings need vetting
            return self
        return Part("evaluator", self.name, settings_of(self.spec))

    def rows(self, store: Store) -> Iterator[Row]:
        return self.file.rows() if self.file else dataset_rows(store, self.save(store))

    def has(self, store: Store, column: str) -> bool:
        """Tells whether a dataset has this column, or some row a value at this path."""
        if column in self.spec["columns"]:
            return True
        rows = self.rows(store) if leads_into(column, self.spec["columns"]) else ()
        return any(cell_at(row, column) is not None for row in rows)

    def save(self, store: Store) -> Asset:
        if self.stored is None:
            if self.file:
                self.stored = put_dataset(store, self.name, self.spec, self.file.digest, self.file.encoded_rows)
            else:
                self.stored = put_asset(store, self.kind, self.name, self.spec)
        return self.stored


@dataclass(eq=False)
class CandidateDesign:
    name: str
    adapter: Literal["prompt", "column", "workflow", "trace"]
    dataset: Part | None
    evaluators: list[Part]
    column: str | None = None
    code: Part | None = None
    packages: dict[str, str] = field(default_factory=dict)
    installed: Part | None = None
    params: dict[str, Any] = field(default_factory=dict)
    prompts: dict[str, Part] = field(default_factory=dict)
    models: dict[str, Part] = field(default_factory=dict)
    policies: dict[str, Part] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    site: Site | None = None
    replaces: list[str] | None = None

    def build(self) -> Adapter:
        if self.column is not None:
            return ColumnAdapter(self.column)
        if self.code and self.site:
            return WorkflowAdapter(self.code.spec, self.site)
        assert self.dataset
        return PromptAdapter(Prompt(self.prompts[""].spec["messages"]), self.model(""), self.dataset.roles)

    def model(self, key: str) -> Model:
        if (stored := self.models[key].stored) and stored.received:
            raise Forbidden(f"The model {stored.pin} came from another machine, so only a connection can stand for it.")
        spec = self.models[key].spec
        return Model(**spec | {"params": spec["params"] | self.params})

    def save(self, store: Store) -> Setup:
        def pins(parts: dict[str, Part]) -> dict[str, Pin]:
            return {name: part.save(store).pin for name, part in parts.items()}

        configuration = Configuration(
            adapter=self.adapter,
            column=self.column,
            code=self.code.save(store).pin if self.code else None,
            packages=self.packages,
            installed=self.installed.save(store).pin if self.installed else None,
            params=self.params,
            prompts=pins(self.prompts),
            models=pins(self.models),
            policies=pins(self.policies),
            replaces=self.replaces,
            dataset=self.dataset.save(store).pin if self.dataset else None,
        )
        return put_setup(store, configuration, [part.save(store).pin for part in self.evaluators], self.site)


class StoredParts:
    """Gives one Part for each asset version, so that parts compare by identity."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._parts: dict[str, Part] = {}

    def __getitem__(self, asset_id: str) -> Part:
        if asset_id not in self._parts:
            self._parts[asset_id] = Part.of(self.store.get(Asset, asset_id))
        return self._parts[asset_id]

    def of_setup(self, setup: Setup, name: str = "", metadata: dict[str, Any] | None = None) -> CandidateDesign:
        frozen = setup.configuration
        return CandidateDesign(
            name=name,
            adapter=frozen.adapter,
            dataset=self[frozen.dataset.id] if frozen.dataset else None,
            evaluators=[self[pin.id] for pin in setup.evaluators],
            column=frozen.column,
            code=self[frozen.code.id] if frozen.code else None,
            packages=frozen.packages,
            installed=self[frozen.installed.id] if frozen.installed else None,
            params=frozen.params,
            prompts={key: self[pin.id] for key, pin in frozen.prompts.items()},
            models={key: self[pin.id] for key, pin in frozen.models.items()},
            policies={key: self[pin.id] for key, pin in frozen.policies.items()},
            replaces=frozen.replaces,
            metadata=metadata or {},
            site=setup.site,
        )

    def of_candidate(self, candidate: ExperimentCandidate) -> CandidateDesign:
        return self.of_setup(self.store.get(Setup, candidate.setup_id), candidate.name, candidate.metadata)
