"""The Python API for verification, export and erasure."""

import builtins
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO

from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Forbidden, NotFound
from onrecord.domain.evidence import Hold, Retention
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.ids import short_id
from onrecord.domain.limits import MIB
from onrecord.domain.record import required_reason
from onrecord.domain.values import decode
from onrecord.domain.views import View, plain
from onrecord.evidence import erasing, holds, retention
from onrecord.evidence.reach import Reach
from onrecord.evidence.registry import view_of
from onrecord.store.erasure import unwiped, wipe
from onrecord.work.listener import Listener
from onrecord.workspace.base import PathLike
from onrecord.workspace.replays import Replays

Given = PathLike | bytes  # a file's path, or what it holds

# Signing is imported where it is used, since recording an application needs none of it.


class Evidence(Replays):
    def verify(self, *, checkpoint: Given | None = None, key: Given | None = None) -> View:
        """Checks all of this tenant's evidence, and says what that does not prove. Raises VerificationFailed."""
        from onrecord.evidence.verifying import verify_workspace
        from onrecord.store.keys import Keys, public_keys_in

        if key is not None and checkpoint is None:
            raise BadInput("A key checks a bundle or a checkpoint. Name the bundle, or give --checkpoint.")
        self._no_paths_from_afar(checkpoint, key)
        kept = None if checkpoint is None else _bytes_of(checkpoint)
        keys = [] if kept is None else Keys(self.home).public() if key is None else public_keys_in(_bytes_of(key))
        return verify_workspace(self.store, kept, keys, self.listener, own_keys=key is None)

    @staticmethod
    def verify_bundle(
        bundle: PathLike | IO[bytes], *, key: Given, checkpoint: Given | None = None, listener: Listener | None = None
    ) -> View:
        """Needs no workspace: call it on the class. Raises VerificationFailed."""
        from onrecord.evidence.bundle_verifying import verify_bundle
        from onrecord.store.keys import public_keys_in

        keys, kept = public_keys_in(_bytes_of(key)), None if checkpoint is None else _bytes_of(checkpoint)
        with _opened(bundle) if isinstance(bundle, str | os.PathLike) else nullcontext(bundle) as file:
            return verify_bundle(file, keys, kept, listener or Listener())

    def export(self, record: str | None = None, *, output: PathLike | IO[bytes], subject: str | None = None) -> View:
        """Writes a signed bundle to a path, or to an empty file that is open for reading and writing."""
        from onrecord.evidence.exporting import export
        from onrecord.present.bundles import bundle_page
        from onrecord.store.keys import Keys

        if (record is None) == (subject is None):
            raise BadInput("Give either the id of what to export, or --subject.")
        self._no_paths_from_afar(output)
        subject = None if subject is None else holds.subject_named(subject)
        with _replacing(output) if isinstance(output, str | os.PathLike) else nullcontext(output) as file:
            return plain(
                export(self.store, Keys(self.home).signing(), file, record, subject, bundle_page, self.listener)
            )

    def public_key(self, *, rotate: bool = False) -> View:
        """The key that signs for every tenant of this workspace, and those that did before."""
        from onrecord.evidence.ledger import has_other_tenants
        from onrecord.store.keys import Keys, key_id, public_pem

        keys = Keys(self.home)
        if rotate:
            if self.remote and has_other_tenants(self.store):
                raise Forbidden(
                    "This server's tenants share its key, so only its operator can rotate it: `onrecord key --rotate`."
                )
            keys.rotate()
        current, *retired = (
            {"key_id": key_id(key), "pem": public_pem(key)} for key in (keys.signing().public_key(), *keys.retired())
        )
        return current | {"retired": retired}

    def checkpoint(self, output: PathLike | None = None) -> View:
        """Signs the ledger's head. `signed` is what the file holds, and belongs out of the administrators' reach."""
        from onrecord.evidence.ledger import make_checkpoint
        from onrecord.store.keys import Keys

        self._no_paths_from_afar(output)
        with _replacing(output) if output else nullcontext() as file:
            made, signed = make_checkpoint(self.store, Keys(self.home).signing())
            if file:
                file.write(signed)
        return plain(made) | {"signed": decode(signed)}

    def erase(
        self, *, subject: str | None = None, execution: str | None = None, reason: str, confirm: bool = False
    ) -> View:
        """Without `confirm`, a preview. If `wiped` is false, the files hold old pages until it is repeated."""
        request = self._erasure_request(subject, execution, required_reason(reason, "An erasure"))
        view, due = erasing.preview(self.store, request), unwiped(self.store.database)
        if not any(view["counts"].values()) and not (confirm and due):
            raise NotFound(
                f"{short_id(execution)} is already erased."
                if execution
                else "That subject was not found, or is already erased."
                + (" Its key stands in other records' text: `--execution` erases those." if view["mentions"] else "")
                + (" An earlier erasure is not yet wiped from the files; --yes finishes it." if due else "")
            )
        if not confirm:
            return view
        erasure = erasing.erase(self.store, request)
        done = plain(erasure) | {"erased": True} if erasure else {}
        return view | done | {"wiped": wipe(self.store.database)}

    def _erasure_request(self, subject: str | None, execution: str | None, reason: str) -> erasing.Request:
        if (subject is None) == (execution is None):
            raise BadInput("Say what to erase with either --subject or --execution.")
        if execution is not None:
            found = self.store.get(WorkflowExecution, execution)
            return erasing.Request("execution", reason, partial(Reach.add_execution, execution=found))
        subject = holds.subject_named(subject)
        return erasing.Request("subject", reason, partial(Reach.add_subject, subject=subject), subject)

    def hold(self, *, subject: str, reason: str, release: bool = False, hold_id: str | None = None) -> View:
        """`known` says whether anything is on record about the subject. A hold covers later records too."""
        subject = holds.subject_named(subject)
        if hold_id and not release:
            raise BadInput("--id says which hold to release. Give --release with it.")
        if release:
            return self.release_hold(holds.hold_on(self.store, subject, hold_id).id, reason=reason)
        placed, owners = holds.place_hold(self.store, subject, reason), self.store.owners_by("subject", subject)
        others = owners.where(~owners.selected_columns.owner.startswith(Hold.prefix))
        return view_of(self.store, placed) | {"known": bool(self.store.rows(others.limit(1)))}

    def release_hold(self, hold: str, *, reason: str) -> View:
        return view_of(self.store, holds.release_hold(self.store, self.store.get(Hold, hold), reason))

    def holds(self) -> builtins.list[View]:
        """Those in force, newest first."""
        return [view_of(self.store, one) for one in holds.holds_in_force(self.store)]

    def retention(self) -> View:
        """`days` is None while it is off."""
        policy = self.store.last(Retention)
        return view_of(self.store, policy) if policy else {"id": None, "days": None}

    def set_retention(self, days: int | None, *, reason: str, confirm: bool = False) -> View:
        """None turns it off. Without `confirm` it only counts what is `due`. It erases nothing itself."""
        reason = required_reason(reason, "A retention period")
        due = None if days is None else retention.expire(self.store, retention.check_days(days), confirm=False)
        if not confirm:
            return {"id": None, "days": days, "reason": reason, "due": due}
        self.store.save("retention.set", self.store.new(Retention, days=days), [Content.of("reason", reason)])
        return self.retention() | {"due": due}

    def apply_retention(self) -> View:
        """Erases what is older than the period. While retention is off, that is nothing."""
        policy = self.retention()
        if policy["days"] is None:
            return policy | {"erased": None, "wiped": True}
        counts = retention.expire(self.store, policy["days"], confirm=True)
        due = counts["pieces"] or unwiped(self.store.database)
        return policy | {"erased": counts, "wiped": wipe(self.store.database) if due else True}

    def _no_paths_from_afar(self, *given: object) -> None:
        if self.remote and any(isinstance(one, str | os.PathLike) for one in given):
            raise BadInput("A file cannot be named here. Send what it holds.")


def _opened(path: PathLike) -> IO[bytes]:
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise BadInput(f"{os.fspath(path)[:200]} cannot be read: {error.strerror}.") from None


def _bytes_of(given: Given) -> bytes:
    if isinstance(given, bytes):
        return given
    if isinstance(given, str) and given.lstrip().startswith("-----BEGIN"):
        return given.encode(errors="replace")
    with _opened(given) as file:
        return file.read(MIB)


@contextmanager
def _replacing(output: PathLike) -> Iterator[IO[bytes]]:
    """The path gets a whole file that only its owner can read, or stays as it was."""
    path = Path(output)
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a file. Give a file's name with -o.")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".onrecord-") as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            with draft.open("w+b") as file:
                yield file
            draft.replace(path)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}.") from None
