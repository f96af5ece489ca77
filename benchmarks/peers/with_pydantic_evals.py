"""pydantic-evals with the openai package. It saves nothing."""

import asyncio
import json
import sys
from functools import partial
from pathlib import Path

from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

job = json.loads(Path(sys.argv[1]).read_text())
rows = [json.loads(line) for line in Path(job["cases"]).read_text().splitlines()]
client = AsyncOpenAI(base_url=job["url"], api_key="none")


async def answer(prompt, question):
    reply = await client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt + question}])
    return reply.choices[0].message.content


async def main():
    cases = [Case(name=row["id"], inputs=row["question"], expected_output=row["expected"]) for row in rows]
    dataset, right = Dataset(name="speed", cases=cases, evaluators=[EqualsExpected()]), 0
    for prompt in job["prompts"]:
        task = partial(answer, prompt)
        report = await dataset.evaluate(task, name=prompt, max_concurrency=job["concurrency"], progress=False)
        right += sum(result.value for case in report.cases for result in case.assertions.values())
    print(right)


asyncio.run(main())
