"""`memshard shard`, which sends itself a signal at the steps of a move that a plan names.

The plan is a file of lines such as "SIGKILL after hand_over". Each is used once, in order.
"""

import os
import signal
import sys
from pathlib import Path

from memshard.cli.main import main
from memshard.shard.storage.storage import Storage

STEPS = ("adopt_ring", "hand_over", "take_over", "drop", "snapshot")


def reach(plan, moment):
    first, *rest = plan.read_text().splitlines() or [""]
    if first.endswith(moment):
        plan.write_text("\n".join(rest))
        os.kill(os.getpid(), signal.Signals[first.split()[0]])


def watched(plan, name, step):
    async def run(*arguments):
        reach(plan, f"before {name}")
        result = await step(*arguments)
        reach(plan, f"after {name}")
        return result

    return run


if __name__ == "__main__":
    for name in STEPS:
        setattr(Storage, name, watched(Path(sys.argv[1]), name, getattr(Storage, name)))
    sys.exit(main(sys.argv[2:]))
