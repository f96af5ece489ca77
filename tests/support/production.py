"""Production executions with a past, written straight to the store."""

from datetime import UTC, datetime, timedelta

from onrecord.domain.content import Content, ContentRef
from onrecord.domain.executions import Configuration, EvaluationResult, WorkflowExecution
from onrecord.domain.ids import new_id, timestamp
from onrecord.domain.metrics import Metric
from onrecord.domain.values import as_text
from onrecord.store.assets import put_asset, put_setup
from onrecord.store.writing import Write
from onrecord.workflows.journal import Summary


def ago(**length):
    return timestamp(datetime.now(UTC) - timedelta(**length))


class Production:
    def __init__(self, store, workflow="decide"):
        self.store, self.workflow, self._writes = store, workflow, []
        self.use()

    def use(self, *policies):
        pins = {one.name: one.pin for one in policies}
        self._setup = put_setup(self.store, Configuration(adapter="trace", policies=pins), [])

    def evaluator(self, name, revision=1):
        return put_asset(self.store, "evaluator", name, {"type": "exact_match", "revision": revision})

    def run(self, decision="pay", subject=None, **fields):
        key = new_id("exe")
        subject = subject or f"C-{key[-9:]}"
        given = Content.of("input", {"claim": subject})
        found_by = [("subject", subject)] + [("decision", as_text(decision).casefold())] * (decision is not None)
        summary = Content.of("summary", vars(Summary(subjects=[subject], decision=decision)), found_by)
        usual = {"origin": "production", "workflow": self.workflow, "status": "SUCCEEDED", "started_at": timestamp()}
        saw = [ContentRef(owner=key, position=0, commitment=given.commitment.hex())]
        execution = self.store.new(WorkflowExecution, id=key, setup_id=self._setup.id, saw=saw, **usual | fields)
        self._writes.append(Write("execution.sealed", execution, [given, summary]))
        return execution

    def score(self, execution, evaluator, value, **fields):
        result = self.store.new(
            EvaluationResult,
            execution_id=execution.id,
            evaluator_id=evaluator.id,
            evaluator_name=evaluator.name,
            evaluator_type="exact_match",
            evaluator_version=evaluator.digest,
            metrics=[Metric(name=evaluator.name)],
            scores={evaluator.name: value},
            **fields,
        )
        self._writes.append(Write("evaluation.created", result))

    def commit(self):
        writes, self._writes = self._writes, []
        return self.store.commit(writes)
