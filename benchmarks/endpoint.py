"""An OpenAI-compatible endpoint on loopback that costs almost nothing, so that the client is what is measured.

python benchmarks/endpoint.py DELAY_S [SHARE_OF_FAULTS] prints its port. The answer is the prompt's last word.
"""

import asyncio
import json
import random
import re
import selectors
import sys

LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
DELAY_S, FAULTS = float(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 0.0
chance = random.Random(0)


def completion(request: bytes) -> bytes:
    word = json.loads(request)["messages"][-1]["content"].split()[-1]
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": word}}
    usage = {"prompt_tokens": 150, "completion_tokens": 1, "total_tokens": 151}
    head = {"id": "1", "object": "chat.completion", "created": 0, "model": "m"}
    return json.dumps(head | {"choices": [choice], "usage": usage}).encode()


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        loop = asyncio.get_running_loop()
        arrived = loop.time()
        self.received += data
        head, separator, body = self.received.partition(b"\r\n\r\n")
        if not separator or len(body) < int(LENGTH.search(head)[1]):
            return
        self.received = b""
        fault = chance.choice(["slow", "drop", "bad json"]) if chance.random() < FAULTS else None
        if fault == "drop":
            self.transport.abort()
            return
        body = completion(body)[: 40 if fault == "bad json" else None]
        reply = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
        if delay := DELAY_S + (3 if fault == "slow" else 0):
            loop.call_at(arrived + delay, self.transport.write, reply)
        else:
            self.transport.write(reply)


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


# epoll rounds each wait up to a whole millisecond, which would make the answers later than stated.
asyncio.SelectorEventLoop(selectors.SelectSelector() if DELAY_S else None).run_until_complete(main())
