"""Inspect AI, with its usual log files and no display."""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, prompt_template

job = json.loads(Path(sys.argv[1]).read_text())
rows = [json.loads(line) for line in Path(job["cases"]).read_text().splitlines()]
tasks = [
    inspect_ai.Task(
        name=f"prompt_{number}",
        dataset=[Sample(id=row["id"], input=row["question"], target=row["expected"]) for row in rows],
        solver=[prompt_template(prompt + "{prompt}"), generate()],
        scorer=match("exact"),
    )
    for number, prompt in enumerate(job["prompts"])
]
logs = inspect_ai.eval(
    tasks,
    model="openai-api/bench/m",
    model_base_url=job["url"],
    model_args={"api_key": "none"},
    max_connections=job["concurrency"],
    display="none",
)
print(sum(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples) for log in logs))
