"""One model call and one tool with a side effect, with and without recording. Prints the difference in ms."""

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


recorded_letter = onrecord.tool(send_letter)


@onrecord.workflow(subject="claim_id", decision="verdict")
def recorded(claim_id, question):
    return decide_with(recorded_client, recorded_letter, claim_id, question)


def plain(claim_id, question):
    return decide_with(plain_client, send_letter, claim_id, question)


def milliseconds(decide, number):
    started = time.perf_counter()
    decide(f"C-{number}", QUESTION)
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    pairs = [(milliseconds(recorded, number), milliseconds(plain, number)) for number in range(1000)]
    assert len(onrecord.Workspace().list("executions", decision="deny")) == 1000
    with_recording, without = map(statistics.median, zip(*pairs, strict=True))
    print(with_recording - without)
