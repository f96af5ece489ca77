import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from onrecord.domain.randomness import random_block

FORKING = """
import os
from onrecord.domain.randomness import random_block
random_block()
if os.fork():
    os.wait()
print(random_block().hex())
"""


def test_no_two_threads_get_the_same_bytes():
    with ThreadPoolExecutor(8) as pool:
        blocks = [one for some in pool.map(lambda _: [random_block() for _ in range(2000)], range(8)) for one in some]
    assert (len(set(blocks)), set(map(len, blocks))) == (16_000, {32})


def test_a_forked_process_gets_other_bytes_than_its_parent():
    printed = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, check=True).stdout
    assert len(set(printed.split())) == 2
