"""Runs an experiment on the caller's machine, with its code and keys, and delivers it to a server.

The server stores the experiment before the first call, so that it can refuse while nothing is spent. The work goes
into a store of its own under the outbox's folder, which is removed once the server has ended the experiment.
"""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from onrecord.domain.errors import BadInput, Forbidden, OnrecordError, StoreUnavailable
from onrecord.domain.experiments import Experiment
from onrecord.domain.ids import SHORT_DIGITS, short_id
from onrecord.domain.leaderboards import Ranking
from onrecord.domain.values import encode
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.erasing import Erasing
from onrecord.evidence.planning import Request
from onrecord.evidence.reach import Reach
from onrecord.experiments import actions, cancelling, lifecycle, packing
from onrecord.experiments.binding import bind
from onrecord.experiments.planning import make_plan
from onrecord.experiments.preflight import models_of
from onrecord.experiments.running import continue_experiment
from onrecord.intake.outbox.forwarding import Packer, in_batches
from onrecord.readers.yaml_values import Document
from onrecord.scoring.preflight import check_models
from onrecord.store.erasure import erased_positions, wipe
from onrecord.store.home import prepare_home
from onrecord.store.outbox import Outbox
from onrecord.temporary_folders import temporary_folder
from onrecord.work.listener import Listener, Progress
from onrecord.work.options import with_options
from onrecord.work.threads import run_here
from onrecord.workspace.client import Client
from onrecord.workspace.mirroring import MirroredParts
from onrecord.workspace.opening import local_actor
from onrecord.workspace.performing import Silent

_WATCH_EVERY_S = 5.0


class Deliveries:
    def __init__(self, client: Client, home: Path, listener: Listener) -> None:
        self._client, self._home, self._listener = client, home, listener
        self.folder = home / "outbox" / "experiments"  # each in a folder that is named by the server's id for it

    def undelivered(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob(f"{Experiment.prefix}_*"))

    def run(self, document: Document, folder: Path, options: dict[str, Any], *, dry_run: bool) -> View:
        if options["reuse"]:
            raise BadInput(
                "A server's answers are reused only when the server runs the experiment.", WayOut("drop_reuse")
            )
        with temporary_folder() as scratch:
            with _opened(staged := Path(scratch, "staged")) as store:
                design = bind(MirroredParts(self._client, store, document, folder, self._listener))
                design.options = with_options(store, design.options, options)
                if dry_run:
                    estimate = actions.dry_run(store, design, self._listener)
                    self._announce(packing.pack_design(store, design, make_plan(store, design, Silent())), preview=True)
                    return estimate
                plan = make_plan(store, design, self._listener)
                check_models(models_of(design), design.options.budget_usd)
                # Ranking is the server's business, and only the server has the incumbents. A stop is decided here.
                unranked = replace(design, ranking=Ranking(max_missing=design.ranking.max_missing), gate=None)
                draft = lifecycle.state_of(store, lifecycle.draft(store, design if design.stop_early else unranked).id)
                lifecycle.start(store, draft, design.options, plan)
                for parent in (self._home, self.folder):
                    prepare_home(parent)
                experiment_id = self._announce(packing.pack_design(store, design, plan), preview=False)["id"]
            # It takes its name last, since a move between file systems is a copy that can be cut off.
            shutil.move(staged, hidden := self.folder / f".{experiment_id}")
            hidden.rename(self.folder / experiment_id)
        return self._continue(experiment_id, None)

    def retry(self, record: str, limits: dict[str, Any]) -> View | None:
        """Continues an experiment that this machine began. Returns None for any other record."""
        prefix, _, digits = record.partition("_")
        if prefix != Experiment.prefix or len(digits) < SHORT_DIGITS:
            return None
        found = [one for one in self.undelivered() if one.endswith(digits)]
        if found[1:]:
            raise BadInput(f"{record} is short for several ids. Use one of {', '.join(found)}.")
        return self._continue(found[0], limits) if found else None

    def send(self) -> None:
        """Delivers what each experiment has so far, and calls no model."""
        for experiment_id in self.undelivered():
            try:
                with self._working_on(experiment_id) as store:
                    [own] = store.find(Experiment)
                    self._hand_over(store, own, experiment_id)
            except OnrecordError as error:
                self._listener.warning(error.worded(self._listener.wording))

    def discard(self, experiment_id: str) -> None:
        """Removes what this machine holds of an experiment that has ended, unless a process is still at it."""
        if experiment_id in self.undelivered():
            with suppress(Forbidden), self._working_on(experiment_id):
                self._remove(experiment_id)

    def _remove(self, experiment_id: str) -> None:
        shutil.rmtree((self.folder / experiment_id).rename(self.folder / f".{experiment_id}"))

    def _announce(self, design: dict[str, Any], preview: bool) -> View:
        return self._client.send("deliveries", encode(design), query={"preview": preview})

    @contextmanager
    def _working_on(self, experiment_id: str) -> Iterator[Outbox]:
        with _opened(self.folder / experiment_id) as store, store.database.exclusive(experiment_id):
            yield store

    def _continue(self, experiment_id: str, limits: dict[str, Any] | None) -> View:
        """Does what is left and delivers it. `limits` is None in the first pass."""
        with self._working_on(experiment_id) as store:
            self._listener.started(experiment_id)
            [own] = store.find(Experiment)
            there = self._client.get(f"deliveries/{experiment_id}")  # it refuses a token that could not deliver
            _erase_as_the_server_has(store, own, there)
            if there["status"] == "RUNNING" and lifecycle.state_of(store, own.id).status == "RUNNING":
                if limits is not None:
                    actions.resume(store, own, limits)
                run_here(self._unless_cancelled(store, own, experiment_id))
            return self._hand_over(store, own, experiment_id)

    def _hand_over(self, store: Outbox, own: Experiment, experiment_id: str) -> View:
        """Delivers what is scored. It then removes the copy here, or if work is left, the cases that are erased."""
        try:
            view = self._deliver(store, own, experiment_id)
            if view["status"] == "RUNNING":
                _erase_as_the_server_has(store, own, self._client.get(f"deliveries/{experiment_id}"))
            else:
                self._remove(experiment_id)
        except BadInput as error:  # such as a token that has expired meanwhile
            raise StoreUnavailable(
                f"The server has not taken all of {short_id(experiment_id)}. {error.problem}", error.way_out
            ) from None
        return view

    async def _unless_cancelled(self, store: Outbox, own: Experiment, experiment_id: str) -> None:
        async def watch() -> None:
            status = "RUNNING"
            while status == "RUNNING":
                await asyncio.sleep(_WATCH_EVERY_S)
                with suppress(OnrecordError):  # the work goes on while the server is away
                    there = await asyncio.to_thread(self._client.glance, f"deliveries/{experiment_id}")
                    status = there["status"]
                    await asyncio.to_thread(_erase_as_the_server_has, store, own, there)
            cancelling.cancel(store, own, None)

        watching = asyncio.create_task(watch())
        try:
            await continue_experiment(store, own, self._listener)
        finally:
            watching.cancel()

    def _deliver(self, store: Outbox, own: Experiment, experiment_id: str) -> View:
        """Sends each execution that is scored, and then how far the runs have come. Sending twice does no harm."""
        view = self._client.get(f"experiments/{experiment_id}")
        if view["status"] != "RUNNING":
            return view
        path, packer, done = f"deliveries/{experiment_id}", Packer(store), 0
        total = sum(sum(vars(lifecycle.tally(store, run)).values()) for _, run in lifecycle.runs_of(store, own.id))
        for batch in in_batches(packing.pack_results(packer, own)):
            self._listener.progress(Progress("Delivering", done, total))
            self._send(f"{path}/executions", batch, packer)
            done += len(batch)
        ending = packing.pack_ending(store, own)
        view = self._client.send(f"{path}/end", encode(ending), repeatable=True)
        if view["status"] == "RUNNING" and ending["reason"] not in (None, view["reason"]):
            self._listener.warning(ending["reason"])  # the server would not keep it
        return view

    def _send(self, path: str, batch: list[dict[str, Any]], packer: Packer) -> None:
        def offer() -> list[View]:
            receipts = self._client.send(path, encode({"executions": batch}), repeatable=True)["receipts"]
            return [receipt for receipt in receipts if receipt["result"] != "stored"]

        refused = offer()
        if wanted := {digest for receipt in refused for digest in receipt["artifacts"]}:
            for data in packer.artifacts(wanted):
                self._client.send("recordings/artifacts", data, "application/octet-stream", repeatable=True)
            refused = offer()
        for receipt in refused:
            raise BadInput(receipt["detail"] or "It lacks a file that the workflow read.")


def _erase_as_the_server_has(store: Outbox, own: Experiment, there: View) -> None:
    """Erases the same rows from this machine's copy, so that no model is sent them again."""
    datasets = zip(packing.datasets_of(store, own), there["erased_rows"], strict=True)
    new = [(key, {*rows} - {*erased_positions(store, key, "row")}) for key, rows in datasets if rows]

    def seed(reach: Reach) -> None:
        for dataset_id, rows in new:
            reach.add_rows(dataset_id, rows)

    if any(rows for _, rows in new):
        Erasing(store, Request("subject", "It was erased on the server.", seed)).commit()
    wipe(store.database)


@contextmanager
def _opened(folder: Path) -> Iterator[Outbox]:
    with closing((store := Outbox(folder, "", "default", local_actor())).database):
        yield store
