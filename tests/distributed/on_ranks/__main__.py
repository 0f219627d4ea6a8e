import json
import sys
import traceback
import warnings
from pathlib import Path

import autodiff as ad
from autodiff import distributed
from tests.distributed.on_ranks import checks

warnings.simplefilter("error")
warnings.filterwarnings("ignore", category=DeprecationWarning, module="scipy")  # its own use of NumPy
outcomes = {}
for name, check in checks().items():
    ad.seed(0)
    try:
        check()
        failure = ""
    except BaseException:
        failure = f"rank {distributed.rank()}: {traceback.format_exc()}"
        print(name, failure, file=sys.stderr)
    outcomes[name] = "".join(distributed.allgather(failure)) or "passed"
if distributed.rank() == 0:
    Path("outcomes.json").write_text(json.dumps(outcomes))
