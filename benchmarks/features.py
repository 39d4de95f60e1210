"""Time and peak memory of each feature, at a usual size and at ten times that, on generated data.

    xvfb-run python benchmarks/features.py [CASE...]

Each case and size runs in a process of its own. The cases are in features_python.py, features_commands.py
and features_window.py. Without a name all of them run.
"""

import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from common import row

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from timing import CASES, finish

MODULES = {"python": "features_python", "command": "features_commands", "window": "features_window"}
SCALES = (1, 10)


def run_one(module, name, scale):
    import_module(module)
    with tempfile.TemporaryDirectory() as scratch:
        CASES[name](Path(scratch), scale)
    finish()


def run_all(wanted):
    row("way", "feature", "size", "result")
    for way, module in MODULES.items():
        CASES.clear()
        import_module(module)
        for name in [name for name in CASES if not wanted or name in wanted or way in wanted]:
            for scale in SCALES:
                command = [sys.executable, __file__, "--one", module, name, str(scale)]
                row(way, name, subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.strip())


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        run_one(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        run_all(sys.argv[1:])
