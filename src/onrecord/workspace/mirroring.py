"""Lets an experiment that runs on the caller's machine name a server's assets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onrecord.assets.design import Part
from onrecord.assets.parts import Parts
from onrecord.domain.assets import Asset, AssetKind, split_reference
from onrecord.domain.content import Content
from onrecord.domain.errors import NotFound
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut
from onrecord.readers.yaml_values import Document, Place
from onrecord.store.assets import make_current
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.listener import Listener
from onrecord.workspace.client import Client

_ERASED = Content("row", bytes(32), None, None)


class MirroredParts(Parts):
    """Copies the server's assets into an empty store, under their ids and numbers. A dataset is copied when named."""

    def __init__(self, client: Client, store: Store, document: Document, folder: Path, listener: Listener) -> None:
        super().__init__(store, document, folder, listener)
        self._client = client
        for kind in ("prompt", "model", "policy", "evaluator"):
            views = [view for view in client.items("assets", kind=kind) if not view["received"]]
            store.commit([Write("asset.created", self._asset(view, view["digest"])) for view in views])
            for view in views:
                if view["registered"]:
                    make_current(store, store.get(Asset, view["id"]))

    @property
    def has_a_servers_models(self) -> bool:
        return True

    def new_model(self, name: str, value: Any, place: Place) -> Part:
        """Takes a connection's bare name too, as the server does."""
        return self.registered("model", value) if isinstance(value, str) else super().new_model(name, value, place)

    def registered(self, kind: AssetKind, reference: str) -> Part:
        name, version = split_reference(reference)
        if kind == "dataset" and not self.store.last(Asset, kind=kind, name=name, version=version):
            versions = self._client.items("assets", kind=kind, name=name)
            if (view := next((one for one in versions if one["version"] == version), None)) is None:
                raise NotFound(f"The server has no dataset {reference}.", WayOut("list", plural="assets"))
            self.store.save("asset.created", self._asset(view, None), self._rows(view))
        return super().registered(kind, reference)

    def _asset(self, view: View, digest: str | None) -> Asset:
        return self.store.new(
            Asset, digest=digest, **{key: view[key] for key in ("id", "kind", "name", "version", "spec")}
        )

    def _rows(self, dataset: View) -> Iterator[Content]:
        for row in self._client.items(f"assets/{dataset['id']}/rows"):
            yield _ERASED if row is None else Content.of("row", row)
