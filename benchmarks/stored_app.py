"""The applications whose records benchmarks/store.py measures.

python benchmarks/stored_app.py agent|retrieval|stream URL SEED   Records 20, and prints the bytes of their text.
python benchmarks/stored_app.py fill COUNT                        Decides claims C-0 and up, in random order.
python benchmarks/stored_app.py serve                             Records until a line comes; prints the longest call.
"""

import json
import random
import select
import sys
import time
from pydoc_data.topics import topics

import onrecord

SAMPLES = 20
PARAGRAPHS = sorted({paragraph for topic in topics.values() for paragraph in topic.split("\n\n")})
client = onrecord.http_client()


def prose(size, seed):
    """Draws English paragraphs, none of them twice, from the language reference that comes with Python."""
    paragraphs = list(PARAGRAPHS)
    random.Random(seed).shuffle(paragraphs)
    return "\n\n".join(paragraphs)[:size]


def ask(url, messages, **options):
    return client.post(f"{url}/chat/completions", json={"model": "m", "messages": messages, **options})


@onrecord.tool(read_only=True)
def look_up(seed, start, size):
    return prose(start + size, seed)[start:]


@onrecord.workflow(subject="seed")
def agent(url, seed):
    """Makes 40 model calls, each with the whole history, which reaches 100 KB."""
    messages = []
    for turn in range(40):
        messages.append({"role": "user", "content": look_up(seed, turn * 2500, 2500)})
        messages.append(ask(url, messages).json()["choices"][0]["message"])
    return sum(len(message["content"].encode()) for message in messages)


@onrecord.workflow(subject="seed")
def retrieval(url, seed):
    """Puts 20 KB of retrieved text into one model call."""
    passages = look_up(seed, 0, 20_000)
    answer = ask(url, [{"role": "user", "content": passages}]).json()["choices"][0]["message"]["content"]
    return len((passages + answer).encode())


@onrecord.workflow(subject="seed")
def stream(url, seed):
    """Reads one streamed answer, and gives the size of the stream."""
    return len(ask(url, [{"role": "user", "content": f"Question {seed}"}], stream=True).content)


@onrecord.workflow(subject="claim", decision="verdict")
def decide(claim, text):
    return {"verdict": "deny" if len(claim) % 2 else "approve"}


def fill(count):
    """Takes the claims' texts evenly from the same prose, so that stores of any size hold the same mix of it."""
    text = prose(200_000, 0)
    for number in random.Random(0).sample(range(count), count):
        decide(f"C-{number}", text[number * 190_000 // count :][:2000])


def serve():
    decide("first", "")
    print("recording", flush=True)
    calls = []
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        started = time.perf_counter()
        decide(f"new-{len(calls)}", "text " * 400)
        calls.append(time.perf_counter() - started)
    print(json.dumps({"calls": len(calls), "longest_s": max(calls)}), flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["fill", count]:
            fill(int(count))
        case ["serve"]:
            serve()
        case [name, url, first]:
            print(sum(globals()[name](url, seed) for seed in range(int(first), int(first) + SAMPLES)))
