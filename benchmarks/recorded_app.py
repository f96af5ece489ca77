"""One model call and one tool, with and without recording. Prints the difference in ms.

python benchmarks/recorded_app.py URL [read-only]
"""

import multiprocessing
import statistics
import sys
import time

from openai import OpenAI

import onrecord

plain_client = OpenAI(base_url=sys.argv[1], api_key="none")
recorded_client = OpenAI(base_url=sys.argv[1], api_key="none", http_client=onrecord.http_client())
QUESTION = "word " * 119 + "deny"


def send_letter(claim_id, text):
    pass


def decide_with(client, send, claim_id, question):
    reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": question}])
    send(claim_id, reply.choices[0].message.content)
    return {"verdict": reply.choices[0].message.content}


recorded_letter = onrecord.tool(read_only=sys.argv[2:] == ["read-only"])(send_letter)


@onrecord.workflow(subject="claim_id", decision="verdict")
def recorded(claim_id, question):
    return decide_with(recorded_client, recorded_letter, claim_id, question)


def plain(claim_id, question):
    return decide_with(plain_client, send_letter, claim_id, question)


def milliseconds(decide, number):
    started = time.perf_counter()
    decide(f"C-{number}", QUESTION)
    return (time.perf_counter() - started) * 1000


def time_plainly(pipe):
    while numbers := pipe.recv():
        pipe.send([milliseconds(plain, number) for number in numbers])


if __name__ == "__main__":
    # The plain calls get a process of their own, which nothing of the recording slows. The two take turns.
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=time_plainly, args=[theirs]).start()
    with_recording, without = [], []
    for start in range(0, 1000, 50):
        ours.send(numbers := range(start, start + 50))
        without += ours.recv()
        with_recording += [milliseconds(recorded, number) for number in numbers]
    ours.send(None)
    assert len(onrecord.Workspace().list("executions", decision="deny")) == 1000
    print(statistics.median(with_recording) - statistics.median(without))
