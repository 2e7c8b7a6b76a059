"""lowtide's benchmarks. `python -m benchmarks --help` lists them."""

import sys
from pathlib import Path

# The scripted model and the driver are the tests' own.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
