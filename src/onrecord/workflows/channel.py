"""The subprocess's end of its conversation with the parent, in lines of JSON."""

import itertools
import os
import queue
import socket
import threading
from concurrent.futures import Future
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode, encode
from onrecord.workflows.scope import Stop

Message = dict[str, Any]


class Parent:
    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.socket.setblocking(True)
        self.socket.set_inheritable(False)
        self._in, self._out = self.socket.makefile("rb"), os.fdopen(descriptor, "wb", closefd=False)
        self._writing, self._numbers = threading.Lock(), itertools.count()
        self._waiting: dict[int, Future[Message]] = {}
        self.jobs: queue.Queue[Message] = queue.Queue()

    def receive(self) -> Message:
        """Waits for one message. It is for the time before `listen`, when no thread may be started."""
        message: Message = decode(self._in.readline())
        return message

    def listen(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            for message in map(decode, self._in):
                if "answer_to" in message:
                    self._waiting.pop(message["answer_to"]).set_result(message)
                else:
                    self.jobs.put(message)
        finally:
            os._exit(0)  # the parent is done, or dead

    def send(self, message: Message) -> None:
        line = encode(message) + b"\n"
        with self._writing:
            self._out.write(line)
            self._out.flush()

    def ask(self, job: int, question: str, arguments: dict[str, Any]) -> Any:
        number = next(self._numbers)
        answer = self._waiting[number] = Future()
        self.send({"job": job, "number": number, "question": question, "arguments": arguments})
        reply = answer.result()
        if "stop" in reply:
            raise Stop(reply["stop"])
        if "error" in reply:
            raise BadInput(reply["error"])
        return reply["value"]
