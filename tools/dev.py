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
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
EXTRAS = {
    "demo": "app",
    "test": "app,cluster,vendors,test,docs",
    "setup": "app,cluster,vendors,test,lint,docs",
}
CPU_TORCH = "2.13.0+cpu"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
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


def cpu_torch_options(python: Path) -> list[str] | None:
    """pip's options for a build of torch without CUDA: from its usual sources, or else PyTorch's index."""
    for options in ([], ["--index-url", TORCH_CPU_INDEX, "--retries", "0", "--timeout", "10"]):
        listing = [python, "-m", "pip", "index", "versions", "torch", *options]
        versions = subprocess.run(listing, capture_output=True, text=True).stdout
        if CPU_TORCH in versions:
            return options
    return None


def install_torch(python: Path) -> bool:
    """On Linux, where PyPI's own torch would bring gigabytes of CUDA. Returns whether it was installed."""
    if sys.platform != "linux":
        return False  # it is a base dependency wherever there is a build
    options = cpu_torch_options(python)
    if options is None:
        print(
            "No CPU build of torch can be reached, so the forest will work without the network.", flush=True
        )
        return False
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", f"torch=={CPU_TORCH}", *options)
    return True


def install_plugin(folder: Path, extras: str, with_torch: bool) -> None:
    python = folder / SCRIPTS / "python"
    if not any(python.parent.glob("pip*")):  # also after an attempt that failed
        # On a Mac, a copy of a relocatable Python does not find its library.
        venv.create(folder, with_pip=True, symlinks=sys.platform != "win32")
    declared = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "napari.yaml"))
    digest = hashlib.sha256(declared).hexdigest()[:12]
    marks = [folder / f"has-{extra}-{digest}" for extra in extras.split(",")]
    if not all(mark.exists() for mark in marks):
        print(f"Installing into {folder}. The first time takes a few minutes.", flush=True)
        if with_torch and install_torch(python):
            extras += ",pretrained"
        # The newest releases of some packages have no wheel for older Macs.
        run(python, "-m", "pip", "install", "--quiet", "--prefer-binary", "--editable", f".[{extras}]")
        for mark in marks:
            mark.touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", default=".venv", help="the folder to install into")
    parser.add_argument("--without-torch", action="store_true", help="on Linux, leave the network out")
    parser.add_argument("task", choices=EXTRAS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to pytest")
    args = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-activeloc needs Python 3.11 or newer.")
    install_system_packages()
    folder = ROOT / args.venv
    install_plugin(folder, EXTRAS[args.task], with_torch=not args.without_torch)
    if args.task == "demo":
        run(folder / SCRIPTS / "activeloc", "annotate", "--sample")
    elif args.task == "test":
        screen = [] if has_display() else ["xvfb-run", "--auto-servernum", "-s", "-screen 0 1600x1000x24"]
        # The tests of one file share trained models, so they stay in one process.
        workers = ["--numprocesses", "2", "--dist", "loadfile"]
        run(*screen, folder / SCRIPTS / "python", "-m", "pytest", *workers, *args.arguments)


if __name__ == "__main__":
    main()
