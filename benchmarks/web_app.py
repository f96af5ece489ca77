"""A recorded web application for benchmarks/web_faults.py. It notes each decision that begins, and each letter."""

import asyncio
import os
import random
from pathlib import Path

from fastapi import FastAPI, Response
from openai import AsyncOpenAI

import onrecord

app = FastAPI()
client = AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key="none", http_client=onrecord.async_http_client())


@onrecord.tool
async def send_letter(claim: str) -> None:
    with Path("letters.log").open("a") as file:
        file.write(f"{claim}\n")
    await asyncio.sleep(random.uniform(0, 0.02))


@onrecord.workflow(subject="claim", decision="verdict")
async def decide(claim: str) -> dict:
    with Path("begun.log").open("a") as file:
        file.write(f"{claim}\n")
    limit = onrecord.state("limit", lambda: 100)
    reply = await client.chat.completions.create(model="m", messages=[{"role": "user", "content": f"{limit} deny"}])
    await send_letter(claim)
    return {"verdict": reply.choices[0].message.content}


@app.post("/claims/{claim}")
async def claims(claim: str, timeout_s: float):
    try:
        return await asyncio.wait_for(decide(claim), timeout_s)
    except TimeoutError:
        return Response(status_code=504)
