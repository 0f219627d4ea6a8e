"""What an import adds to NumPy's, in a fresh interpreter."""

import statistics
import subprocess
import sys
from functools import partial

from benchmarks.case import PLAIN, Case

SCRIPT = "import numpy, time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def measure(module, engine):
    command = [sys.executable, "-c", SCRIPT.format(module)]
    times = [float(subprocess.check_output(command)) for _ in range(7)]
    return {"seconds": statistics.median(times), "batches": times}


CASES = [Case(f"import-{module}", (PLAIN,), partial(measure, module)) for module in ("autodiff", "nn")]
