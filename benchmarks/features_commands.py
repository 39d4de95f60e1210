"""The cases of features.py on the command line. Each time includes starting Python."""

import os
import subprocess
import sys
from pathlib import Path

from timing import case, size, taught, timed


def run(*arguments, **environment):
    command = [Path(sys.executable).with_name("activeloc"), *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


@case
def detect(folder, scale):
    size(f"{100 * scale:,} frames")
    project, _ = taught(folder, 100 * scale)
    project.close()
    for workers in (1, 2):
        with timed(f"{workers} single-thread worker(s)"):
            options = "--out", folder / f"{workers}.csv", "--workers", workers
            run("detect", project.path, folder / "images", *options, ACTIVELOC_THREADS="1")


@case
def results(folder, scale):
    size(f"{50 * scale} frames")
    project, _ = taught(folder, 50 * scale)
    project.predict()
    project.close()
    with timed("count"):
        run("count", project.path)
    with timed("report"):
        run("report", project.path, "--out", folder / "report.html")
    with timed("export"):
        run("export", project.path, folder / "boxes.csv", "--predictions")
    with timed("import"):
        run("import", project.path, folder / "boxes.csv")
