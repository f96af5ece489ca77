"""The floor: the calls and the comparison, with nothing checked or kept."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp

job = json.loads(Path(sys.argv[1]).read_text())
cases = [json.loads(line) for line in Path(job["cases"]).read_text().splitlines()]


async def main():
    work, right = iter([(prompt, case) for case in cases for prompt in job["prompts"]]), 0

    async def worker(session):
        nonlocal right
        for prompt, case in work:
            body = {"model": "m", "messages": [{"role": "user", "content": prompt + case["question"]}]}
            async with session.post(job["url"] + "/chat/completions", json=body) as response:
                answer = (await response.json())["choices"][0]["message"]["content"]
            right += answer == case["expected"]

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(worker(session) for _ in range(job["concurrency"])))
    print(right)


asyncio.run(main())
