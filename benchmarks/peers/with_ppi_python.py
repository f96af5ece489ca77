"""Reads samples as JSON from a file, and prints ppi-python's PPI++ estimate and 95% interval for each."""

import json
import sys
from pathlib import Path

import numpy as np
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

found = []
for labels, scores in json.loads(Path(sys.argv[1]).read_text()):
    arrays = np.array(labels), np.array(scores[: len(labels)]), np.array(scores[len(labels) :])
    found.append([float(one[0]) for one in (ppi_mean_pointestimate(*arrays), *ppi_mean_ci(*arrays, alpha=0.05))])
print(json.dumps(found))
