"""Warns an application of each problem once, however many executions meet it."""

import logging
from functools import lru_cache

warn_once = lru_cache(maxsize=1024)(logging.getLogger("onrecord").warning)
