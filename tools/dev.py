#!/usr/bin/env python3
"""Set up a checkout in .venv, then open the sample or run the tests. It needs only Python 3.11 or newer."""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
EXTRAS = {"demo": "app", "test": "app,cluster,test,docs", "setup": "app,cluster,test,lint,docs"}
QT_LIBRARIES = [
    *("libgl1", "libegl1", "libgl1-mesa-dri", "libglib2.0-0", "libdbus-1-3", "libfontconfig1"),
    *("libxkbcommon-x11-0", "libxcb-cursor0", "libxcb-icccm4", "libxcb-keysyms1", "libxcb-shape0"),
    "fonts-dejavu-core",
]


def run(*command: object) -> None:
    if status := subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit(status)


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def install_system_packages() -> None:
    """What Qt needs on Debian and Ubuntu. Windows, macOS and most Linux desktops have it all."""
    if not shutil.which("apt-get"):
        return
    wanted = QT_LIBRARIES + ([] if has_display() else ["xvfb", "xauth"])
    # Unlike dpkg, apt knows a package that another one provides under a new name.
    install = ["install", "--yes", "--no-install-recommends", "--no-upgrade", *wanted]
    plan = subprocess.run(["apt-get", "--simulate", *install], capture_output=True)
    if plan.returncode == 0 and b"\nInst " not in plan.stdout:
        return
    print("Installing system packages:", *wanted, flush=True)
    apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run(*apt, "update")
    run(*apt, *install)


def install_plugin(extras: str) -> None:
    if not SCRIPTS.exists():
        venv.create(VENV, with_pip=True)
    declared = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "napari.yaml"))
    marks = [VENV / f"has-{extra}-{hashlib.sha256(declared).hexdigest()[:12]}" for extra in extras.split(",")]
    if not all(mark.exists() for mark in marks):
        print(f"Installing into {VENV}. The first time takes a few minutes.", flush=True)
        run(SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]")
        for mark in marks:
            mark.touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=EXTRAS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to pytest")
    args = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-activeloc needs Python 3.11 or newer.")
    install_system_packages()
    install_plugin(EXTRAS[args.task])
    if args.task == "demo":
        run(SCRIPTS / "activeloc", "annotate", "--sample")
    elif args.task == "test":
        screen = [] if has_display() else ["xvfb-run", "--auto-servernum", "-s", "-screen 0 1600x1000x24"]
        run(*screen, SCRIPTS / "python", "-m", "pytest", *args.arguments)


if __name__ == "__main__":
    main()
