"""Times a drift study's replays against an experiment's executions, for a prompt and for a workflow.

python benchmarks/studies.py
"""

import json
import sys

from harness import ONRECORD, endpoint, measure, report, scratch, sized, write_job

CASES = sized(400, 75)
WORKFLOW = "import onrecord\n\ndef reply(question):\n    return onrecord.complete('m', question)\n"


def replay_against_execution(kind):
    with endpoint() as url, scratch() as folder:
        (folder / "app.py").write_text(WORKFLOW)
        keys = (
            {"prompts": {}, "workflow": "app.py:reply"} if kind == "workflow" else {"prompts": {"p": "{{ question }}"}}
        )
        write_job(folder, url, CASES, **keys, concurrency=8)
        sources = json.loads(measure(ONRECORD, "run", "experiment.yaml", "--json", cwd=folder).out)["id"]
        write_job(folder, url, CASES, **keys, concurrency=8, repeats=2)
        run = measure(ONRECORD, "run", "experiment.yaml", cwd=folder)
        study = measure(ONRECORD, "drift", "--experiment", sources, "--reason", "Speed", "--check", cwd=folder)
    assert run.code == study.code == 0, run.err + study.err
    figure = f"{study.seconds:.1f} s against {run.seconds:.1f} s, {study.seconds / run.seconds:.1f} times"
    met = study.seconds <= 3 * run.seconds
    return report(f"{2 * CASES} replays of a {kind}, against as many executions", figure, "at most 3 times", met)


if __name__ == "__main__":
    sys.exit(not all([replay_against_execution("prompt"), replay_against_execution("workflow")]))
