"""The Python API for calibration, slices and reports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onrecord.domain.calibrations import Calibration
from onrecord.domain.errors import BadInput
from onrecord.domain.views import View
from onrecord.readers.experiment_file import DatasetEntry, parse
from onrecord.scoring.calibrating import Calibrating, begin_calibration
from onrecord.scoring.labelled import Labelled
from onrecord.work.embedded import run_here
from onrecord.work.records import reserved
from onrecord.workspace.base import PathLike
from onrecord.workspace.replays import Replays


class Reports(Replays):
    def calibrate(
        self,
        file: PathLike | Sequence[Mapping[str, Any]],
        *,
        evaluator: str | Mapping[str, Any],
        output: str,
        label: str,
        positive: str | None = None,
        metric: str | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **dataset_options: Any,
    ) -> View:
        """How well an evaluator agrees with the labels in a file, a registered dataset or a list of rows.

        `positive` is the label of a good answer. A dataset takes `columns`, `sheet`, `header_row` and `encoding`.
        If it comes back RUNNING, `retry` continues it.
        """
        options, [part] = self._options(concurrency=concurrency, budget_usd=budget_usd), self._evaluators(evaluator)
        if isinstance(file, str | os.PathLike):
            name, dataset_options["file"] = Path(file).stem.strip().replace("@", "-"), os.fspath(file)
        else:
            name, dataset_options["rows"] = "labels", [dict(row) for row in file]
        dataset = self._parts({}).dataset(parse(DatasetEntry, dataset_options), None, name)
        labelled = Labelled.of(self.store, dataset, output, label, positive)
        return self._calibrate(begin_calibration(self.store, labelled, part, metric, options).id, {})

    def retry(self, record: str, **options: Any) -> View:
        """Continues an interrupted experiment, execution, replay, drift study or calibration under the same id.

        It takes `budget_usd`, `concurrency`, `assume` and `reason`.
        """
        if not record.startswith(f"{Calibration.prefix}_") or self.remote or options.get("assume"):
            return super().retry(record, **options)
        changes = {name: options.get(name) for name in ("budget_usd", "concurrency")}
        return self._calibrate(self.store.get(Calibration, record).id, changes)

    def _calibrate(self, calibration_id: str, changes: dict[str, Any]) -> View:
        with reserved(self.store, calibration_id, take_over=False):
            calibrating = Calibrating(self.store, calibration_id, changes, self.listener)
            self.listener.started(calibration_id)
            left = run_here(calibrating.run())
        return self.show(calibration_id) | ({"unfinished": left} if left else {})

    def report(self, record: str, file: PathLike) -> View:
        """Writes .html, .md, .csv, .jsonl or .xml (JUnit). The file appears whole or not at all."""
        from onrecord.present.reports import write_report

        found, path = self.store.resolve(record), Path(file)
        partial = path.parent / f".onrecord-{os.urandom(8).hex()}.partial"
        try:
            with partial.open("xb") as out:
                try:
                    write_report(self.store, found, path.suffix, out)
                    size = out.tell()
                    out.close()
                    partial.replace(path)
                finally:
                    partial.unlink(missing_ok=True)
        except OSError as error:
            raise BadInput(f"{path} cannot be written ({error.strerror}). Check the path.") from None
        return {"id": found.id, "file": str(path), "format": path.suffix[1:].lower(), "bytes": size}
