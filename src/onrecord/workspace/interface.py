"""The one interface to a tenant's records, wherever they are kept."""

import builtins
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

from onrecord.access.tokens import DEFAULT_EXPIRY
from onrecord.access.views import NewTokenView, TokenView
from onrecord.assets.views import AssetView, RegistrationView
from onrecord.domain.errors import BadInput
from onrecord.domain.labels import GivenLabel
from onrecord.domain.values import encode
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.audit import AuditPage
from onrecord.evidence.views import HoldView, PublicKey, VerifiedBundle, VerifiedWorkspace
from onrecord.experiments.case_views import CasePage
from onrecord.experiments.comparison_views import ComparisonView
from onrecord.experiments.leaderboard_views import LeaderboardView, ReviewView
from onrecord.experiments.views import ExperimentView
from onrecord.monitors.monitor_views import Monitoring
from onrecord.readers.label_files import is_blank_row, labels_in, read_labels
from onrecord.store.home import find_home
from onrecord.work.listener import Listener
from onrecord.workflows.declared import Names
from onrecord.workspace.files import PathLike, PathOrBytes, bytes_of, is_pem, opened, replacing
from onrecord.workspace.opening import IfMissing

Definition = PathLike | Mapping[str, Any]
Evaluators = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


class Workspace:
    """One tenant's records. Each command is a method, which returns the command's JSON as plain dicts.

    `url` names a server, and `home` or `database_url` a store. With none of them the environment decides, as it does
    for the commands. Like `pathlib.Path`, calling this class gives an instance of the subclass that fits.
    """

    def __new__(cls, home: PathLike | None = None, *_: Any, **options: Any) -> Self:
        made: Self = super().__new__(_implementation(home, options) if cls is Workspace else cls)
        return made

    def __init__(
        self,
        home: PathLike | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        tenant: str | None = None,
        database_url: str | None = None,
        listener: Listener | None = None,
        allow_code: bool = False,
        if_missing: IfMissing = "create",
    ) -> None:
        self.home, self.listener = find_home(home), listener or Listener()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections that the workspace holds."""

    # Reading

    def show(self, record: str) -> View:
        """Returns any record, by its id or the short form of it."""
        raise NotImplementedError

    def list(self, kind: str, *, limit: int | None = None, **filters: str | None) -> builtins.list[View]:
        """Returns the records of one kind that pass the filters, newest first."""
        return [*self.stream(kind, limit=limit, **filters)]

    def stream(self, kind: str, *, limit: int | None = None, **filters: str | None) -> Iterator[View]:
        """Yields what `list` returns, without holding it all."""
        if limit is not None and limit < 0:
            raise BadInput("The limit cannot be negative.")
        return islice(self._stream(kind, filters, limit), limit)

    def active_job(self, record: str) -> View | None:
        """Returns the job that a server has queued or is running for a record."""
        raise NotImplementedError

    def report(self, record: str, file: PathLike) -> View:
        """Writes a report as .html, .md, .csv, .jsonl or .xml (JUnit). The file appears whole or not at all."""
        path = self._file(file)
        record_id, chunks = self.report_chunks(record, path.suffix)
        with replacing(path, 0o666) as out:
            size = sum(map(out.write, chunks))
        return {"id": record_id, "file": str(path), "format": path.suffix[1:].lower(), "bytes": size}

    def report_chunks(self, record: str, suffix: str) -> tuple[str, Iterator[bytes]]:
        """Returns the record's whole id and the bytes of its report. It refuses before the first byte or not at all."""
        raise NotImplementedError

    # Assets, traces and connections

    def register(self, kind: str, name: str, file: PathLike, **dataset_options: Any) -> AssetView:
        """Stores a version of an asset, and makes it the one that applications get.

        A dataset takes `columns`, `sheet`, `header_row` and `encoding`.
        """
        raise NotImplementedError

    def revise(self, asset: str, value: str | Sequence[Mapping[str, Any]], *, reason: str) -> AssetView:
        """Stores the next version of a prompt or policy, from its text or messages. It does not become live.

        `asset` is any version's id, or `name@3`. Where kinds share a name, write `prompt:name@3`.
        """
        raise NotImplementedError

    def make_live(self, asset: str, *, reason: str) -> RegistrationView:
        """Makes a stored version, new or old, the one that applications get."""
        raise NotImplementedError

    def import_traces(self, file: PathLike) -> View:
        """Makes an execution of each trace in a file of OTLP JSON. A trace that is stored already changes nothing."""
        raise NotImplementedError

    def add_connection(
        self,
        name: str,
        *,
        provider: str,
        model: str,
        base_url: str | None = None,
        api_key_env: str | None = None,
        price: Mapping[str, float] | None = None,
        params: Mapping[str, Any] | None = None,
        api: str | None = None,
        headers: Mapping[str, str | Mapping[str, str]] | None = None,
    ) -> View:
        """Lets work that arrives over HTTP call a model, and registers the model under that name."""
        raise NotImplementedError

    def connections(self) -> builtins.list[View]:
        """Returns the tenant's connections, newest first."""
        raise NotImplementedError

    def outbox(self, *, send: bool = False) -> View:
        """Returns what waits on this machine for the server. `send` offers it first, what was rejected included."""
        raise NotImplementedError

    # Experiments

    def run(
        self,
        experiment: Definition,
        *,
        dry_run: bool = False,
        limit: int | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        reuse: str | None = None,
    ) -> View:
        """Runs a file, a folder's experiment.yaml, a mapping or a draft. If it is left RUNNING, `retry` goes on."""
        raise NotImplementedError

    def draft(self, experiment: Definition) -> ExperimentView:
        """Freezes an experiment without running it."""
        raise NotImplementedError

    def add_candidate(self, draft: str, candidate: Mapping[str, Any]) -> ExperimentView:
        """Adds one entry of `candidates` to a draft. The candidate's prompt and model are stored ones."""
        raise NotImplementedError

    def amend(self, draft: str, **changes: Any) -> ExperimentView:
        """Makes a draft that takes this one's place, and returns it. It has an id of its own.

        The changes are `name`, `problem`, `columns`, `evaluators`, `repeats`, `strategy` and `stop_early`, with the
        names of candidates to `remove` and the entries of candidates to `add`.
        """
        raise NotImplementedError

    def discard(self, draft: str) -> ExperimentView:
        """Closes a draft without running it."""
        raise NotImplementedError

    def follow_up(self, experiment: str, **changes: Any) -> ExperimentView:
        """Drafts an experiment on all cases of one that was run, reusing its answers. It takes `amend`'s changes."""
        raise NotImplementedError

    def cases(
        self,
        record: str,
        *,
        only: str | None = None,
        metric: str | None = None,
        search: str | None = None,
        cursor: str | None = None,
        limit: int = 20,
    ) -> CasePage:
        """Returns a page of an experiment's or a comparison's cases, each with every candidate's answers and scores.

        `only` is "failed", "wrong_in_all" or "differing". The last two go by one `metric`, or else by any.
        """
        raise NotImplementedError

    def cancel(self, experiment: str, *, reason: str | None = None) -> View:
        """Ends a RUNNING experiment as FAILED, or a drift study as CANCELLED, and stops the process that runs it."""
        raise NotImplementedError

    def archive(self, experiment: str) -> ExperimentView:
        """Closes a completed or cancelled experiment for good."""
        raise NotImplementedError

    def compare(self, a: str, b: str, *, experiment: str | None = None, by: str | None = None) -> ComparisonView:
        """Compares two candidates, by id or name, or two executions. `by` names a column to slice the cases by."""
        raise NotImplementedError

    def leaderboard(self, experiment: str, *, publish: bool = False, **ranking: Any) -> LeaderboardView:
        """Returns the latest snapshot. Any key of `ranking` gives a preview instead, which `publish` stores."""
        raise NotImplementedError

    def calibrate(
        self,
        file: PathLike | Sequence[Mapping[str, Any]],
        *,
        evaluator: str | Mapping[str, Any],
        output: str | None = None,
        label: str | None = None,
        positive: str | None = None,
        metric: str | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **dataset_options: Any,
    ) -> View:
        """Measures how well an evaluator agrees with the labels in a file, a registered dataset or a list of rows.

        `output` and `label` name its columns. A sample's id takes the place of all three.
        `positive` is the label of a good answer. A dataset takes `columns`, `sheet`, `header_row` and `encoding`.
        If the calibration comes back RUNNING, `retry` continues it.
        """
        raise NotImplementedError

    # Labels

    def sample(self, experiment: str, *, metric: str, cases: int, output: PathLike | None = None) -> View:
        """Draws cases at random for people to label, and writes their answers to `output`, as .csv or .jsonl.

        An experiment has one random order, so the same call gives the same sample, and a larger one extends it.
        """
        if output is None:
            return self._sample(experiment, metric, cases)
        if (path := self._file(output)).suffix.lower() not in (".csv", ".jsonl"):
            raise BadInput("The name of a file to label must end in .csv or .jsonl.")
        self._keep_unstored_labels(path)
        drawn = self._sample(experiment, metric, cases)
        return drawn | {"file": self.report(drawn["id"], path)["file"]}

    def label(
        self,
        target: PathLike | Sequence[Mapping[str, Any]],
        *,
        metric: str | None = None,
        value: float | str | None = None,
        expected: Any = None,
        encoding: str | None = None,
        preview: bool = False,
    ) -> View:
        """Labels or corrects the execution with this id, or stores the labels in a file or a list of rows.

        A row has `execution`, `metric`, `label` and perhaps `corrected`. All are stored or none, and a `preview`
        only counts them.
        """
        if isinstance(target, str) and target.startswith("exe_") and "." not in target:
            if encoding or preview:
                raise BadInput("An encoding or a preview applies to a file of labels, and not to one execution.")
            return self._label_one(GivenLabel(target, metric, value, expected))
        if value is not None or expected is not None:
            raise BadInput("A value or a corrected answer is of one execution, whose id starts exe_.")
        if isinstance(target, str | os.PathLike):
            given = read_labels(self._file(target), encoding)
        else:
            given = labels_in(enumerate(target, 1), "row")
        return self._label_many([replace(one, metric=one.metric or metric) for one in given], preview)

    def collect(self, name: str, *executions: str, limit: int | None = None, **filters: str | None) -> AssetView:
        """Makes a dataset version from recorded executions, with their subjects and any corrected answers."""
        raise NotImplementedError

    # Past executions

    def retry(
        self,
        record: str,
        *,
        budget_usd: float | None = None,
        concurrency: int | None = None,
        assume: str | None = None,
        reason: str | None = None,
    ) -> View:
        """Continues an interrupted experiment, execution, replay, drift study or calibration under the same id."""
        raise NotImplementedError

    def replay(
        self,
        execution: str,
        *,
        reason: str,
        playback: bool = False,
        steps: bool = False,
        rebuild: bool = False,
        evaluator: Evaluators = (),
        allow: Names = None,
    ) -> View:
        """Runs an execution's frozen configuration again, as a new execution, and compares the two.

        With `steps`, it sends each recorded model request again as it was, and runs no code.
        With `rebuild`, it downloads the packages that were recorded, and runs the code on those.
        """
        raise NotImplementedError

    def drift(
        self,
        *executions: str,
        reason: str,
        repeats: int = 2,
        steps: bool = False,
        rebuild: bool = False,
        limit: int | None = None,
        allow: Names = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **filters: str | None,
    ) -> View:
        """Replays a cohort several times each, and says whether it moved by more than noise."""
        raise NotImplementedError

    def backtest(
        self,
        *executions: str,
        code: str | None = None,
        live: Names = None,
        model: Names = None,
        limit: int | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **filters: str | None,
    ) -> View:
        """Runs today's code, prompts and policies on recorded inputs and state. It recommends nothing.

        `live` names the read-only tools, state and artifacts to read as they are today. `model` is a registered model
        to call in place of the application's own, or "NAME=MODEL" for each one of several that is replaced.
        """
        raise NotImplementedError

    def evaluate(self, record: str, *, evaluator: Evaluators, budget_usd: float | None = None) -> View:
        """Scores a stored execution or experiment. If `unfinished` lists anything, the same call continues."""
        raise NotImplementedError

    def review(self, record: str, *, accept: bool, reason: str) -> ReviewView:
        """Signs off, or rejects, a leaderboard, replay, drift study or alert."""
        raise NotImplementedError

    def monitor(self) -> Monitoring:
        """Does what is due for each monitor, unless a server does that, and returns them with the open alerts."""
        raise NotImplementedError

    # Evidence

    def audit(
        self, *, cursor: str | None = None, limit: int = 50, routine: bool = False, **filters: str | None
    ) -> AuditPage:
        """Returns a page of the audit trail in words, newest first. `routine` adds each execution, step and score.

        The filters are `kind`, `actor`, `since`, `until`, `asset`, `subject`, and `record` for a record's history.
        """
        raise NotImplementedError

    def verify(self, *, checkpoint: PathOrBytes | None = None, key: PathOrBytes | None = None) -> VerifiedWorkspace:
        """Checks all of this tenant's evidence, and says what that does not prove. Raises VerificationFailed."""
        if key is not None and checkpoint is None:
            raise BadInput("A key checks a bundle or a checkpoint.", WayOut("give_checkpoint"))
        return self._verify(self._bytes(checkpoint), self._bytes(key))

    @staticmethod
    def verify_bundle(
        bundle: PathLike | IO[bytes],
        *,
        key: PathOrBytes,
        checkpoint: PathOrBytes | None = None,
        listener: Listener | None = None,
    ) -> VerifiedBundle:
        """Checks a bundle without any workspace, so call it on the class. Raises VerificationFailed."""
        from onrecord.evidence.bundle_verifying import verify_bundle
        from onrecord.store.keys import public_keys_in

        keys, kept = public_keys_in(bytes_of(key)), None if checkpoint is None else bytes_of(checkpoint)
        with opened(bundle) if isinstance(bundle, str | os.PathLike) else nullcontext(bundle) as file:
            return verify_bundle(file, keys, kept, listener or Listener())

    def export(self, record: str | None = None, *, output: PathLike | IO[bytes], subject: str | None = None) -> View:
        """Writes a signed bundle to a path, or to an empty file that is open for reading and writing."""
        if (record is None) == (subject is None):
            raise BadInput("A bundle is of one record or one subject.", WayOut("give_what_to_export"))
        with replacing(self._file(output)) if isinstance(output, str | os.PathLike) else nullcontext(output) as file:
            return self._export(record, subject, file)

    def public_key(self, *, rotate: bool = False) -> PublicKey:
        """Returns the key that signs for every tenant of this workspace, and those that did before."""
        raise NotImplementedError

    def checkpoint(self, output: PathLike | None = None) -> View:
        """Signs the ledger's head. `signed` is what the file holds, and belongs out of the administrators' reach."""
        with replacing(self._file(output)) if output else nullcontext() as file:
            made = self._checkpoint()
            if file:
                file.write(encode(made["signed"]) + b"\n")
        return made

    def erase(
        self,
        *,
        subject: str | None = None,
        execution: str | None = None,
        reason: str,
        mentions: bool = False,
        confirm: bool = False,
    ) -> View:
        """Erases a subject's or an execution's content for good, or without `confirm` previews that.

        It is done only if `complete` is true. Otherwise `mentions` lists where the subject is still named, which
        `mentions=True` erases too, or `wiped` is false and the files hold old pages until the call is repeated.
        """
        raise NotImplementedError

    def hold(self, *, subject: str, reason: str, release: bool = False, hold_id: str | None = None) -> View:
        """Keeps a subject's records, later ones too, from erasure. `known` says whether there are any yet."""
        if hold_id and not release:
            raise BadInput("A hold's id says which hold to release.", WayOut("give_release"))
        return self._release_subject(subject, hold_id, reason) if release else self._hold(subject, reason)

    def release_hold(self, hold: str, *, reason: str) -> HoldView:
        """Ends the hold with this id."""
        raise NotImplementedError

    def holds(self) -> builtins.list[HoldView]:
        """Returns the holds that are in force, newest first."""
        raise NotImplementedError

    def retention(self) -> View:
        """Returns the retention period. `days` is None while retention is off."""
        raise NotImplementedError

    def set_retention(self, days: int | None, *, reason: str, confirm: bool = False) -> View:
        """Sets the period, or with None turns it off. Without `confirm` it only counts what would be `due`."""
        raise NotImplementedError

    def apply_retention(self) -> View:
        """Erases what is older than the period. While retention is off, that is nothing."""
        raise NotImplementedError

    # Tokens

    def create_token(self, role: str, *, name: str | None = None, expires: str = DEFAULT_EXPIRY) -> NewTokenView:
        """Creates a token, whose secret is given only now, as `token`. `expires` is 12h, 90d, a date, or never."""
        raise NotImplementedError

    def tokens(self) -> builtins.list[TokenView]:
        """Returns the tenant's tokens, newest first."""
        raise NotImplementedError

    def revoke_token(self, token: str) -> TokenView:
        """Ends the token with this id, and its browser sign-ins and open streams."""
        raise NotImplementedError

    # What the shared methods above leave to an implementation

    def _file(self, path: PathLike) -> Path:
        """Returns a path that the caller named. Every such path passes through here."""
        return Path(path)

    def _bytes(self, given: PathOrBytes | None) -> bytes | None:
        if given is None or isinstance(given, bytes):
            return given
        return bytes_of(given if is_pem(given) else self._file(given))

    def _keep_unstored_labels(self, path: Path) -> None:
        """Refuses to write over a file in which people's work is not stored yet."""
        if not (path.is_file() and path.stat().st_size):
            return
        with suppress(BadInput):
            filled = [one for one in read_labels(path) if not is_blank_row(one)]
            counts = self._label_many(filled, True) if filled else {"new": 0, "changed": 0}
            if not counts["new"] + counts["changed"]:
                return
        raise BadInput(f"{path} exists, and what it holds is not stored. Store its labels, or write to another file.")

    def _sample(self, experiment: str, metric: str, cases: int) -> View:
        raise NotImplementedError

    def _label_one(self, given: GivenLabel) -> View:
        raise NotImplementedError

    def _label_many(self, given: Sequence[GivenLabel], preview: bool) -> View:
        raise NotImplementedError

    def _stream(self, kind: str, filters: Mapping[str, str | None], limit: int | None) -> Iterator[View]:
        raise NotImplementedError

    def _verify(self, checkpoint: bytes | None, key: bytes | None) -> VerifiedWorkspace:
        raise NotImplementedError

    def _export(self, record: str | None, subject: str | None, file: IO[bytes]) -> View:
        raise NotImplementedError

    def _checkpoint(self) -> View:
        raise NotImplementedError

    def _hold(self, subject: str, reason: str) -> View:
        raise NotImplementedError

    def _release_subject(self, subject: str, hold_id: str | None, reason: str) -> View:
        raise NotImplementedError


def _implementation(home: PathLike | None, options: Mapping[str, Any]) -> Any:
    """Chooses by the arguments, else by the environment. A token alone is remote too, and is refused there."""
    named_local = home is not None or options.get("database_url") is not None
    in_environment = any(os.environ.get(name, "").strip() for name in ("ONRECORD_URL", "ONRECORD_TOKEN"))
    if options.get("url") is not None or options.get("token") is not None or (in_environment and not named_local):
        from onrecord.workspace.remote import RemoteWorkspace

        return RemoteWorkspace
    from onrecord.workspace.local import LocalWorkspace

    return LocalWorkspace


def names_a_draft(experiment: Definition) -> bool:
    return isinstance(experiment, str) and experiment.startswith("exp_") and "." not in experiment


def names_a_sample(file: object) -> bool:
    return isinstance(file, str) and file.startswith("smp_") and "." not in file


def each_evaluator(given: Evaluators) -> builtins.list[str | dict[str, Any]]:
    entries = [given] if isinstance(given, str | Mapping) else given
    return [one if isinstance(one, str) else dict(one) for one in entries]


def labelled_dataset(file: PathLike | Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what `calibrate` was given as the `dataset` entry of an experiment file."""
    if isinstance(file, str | os.PathLike):
        return {"name": Path(file).stem.strip().replace("@", "-"), **options, "file": os.fspath(file)}
    return {"name": "labels", **options, "rows": [dict(row) for row in file]}
