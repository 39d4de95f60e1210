"""Background tasks and timers."""

import subprocess
import sys
import threading
import time

import pytest

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.session.scheduler import TaskGroup


def until_cancelled(progress):
    while True:
        progress(0.5)
        time.sleep(0.001)


def test_only_the_latest_task_delivers_and_in_the_main_thread(host):
    runner = TaskGroup(host.scheduler).runner()
    results = []
    runner.run(until_cancelled, results.append)
    runner.run(lambda _: "overtaken", results.append)
    runner.run(lambda _: "latest", lambda result: results.append((result, threading.current_thread())))
    host.settle()
    assert results == [("latest", threading.main_thread())]


def test_a_users_error_is_a_message_and_any_other_is_raised_too(host):
    def fail(error):
        raise error

    runner = host.dock.tasks.runner()
    runner.run(lambda _: fail(ActiveLocError("No such file.")))
    host.settle()
    assert host.said == ["No such file."]
    runner.run(lambda _: fail(KeyError("bug")))
    with pytest.raises(KeyError):
        host.settle()
    assert "your work is saved" in host.said[-1]


def test_nothing_of_a_closed_group_arrives_and_its_result_is_discarded(host):
    group = TaskGroup(host.scheduler)
    arrived = []
    discarded = []
    group.runner().run(lambda _: "file", arrived.append, discard=discarded.append)
    group.join()
    group.timer(lambda: arrived.append("timer")).start()
    group.post(lambda: arrived.append("post"))
    group.close()
    host.settle()
    assert (arrived, discarded) == ([], ["file"])


def test_starting_a_timer_again_puts_it_off(host):
    fired = []
    timer = TaskGroup(host.scheduler).timer(lambda: fired.append(host.now), 1)
    timer.start()
    host.now = 0.5
    timer.start()
    host.settle()
    assert fired == [pytest.approx(1.5, abs=0.01)]


def test_a_script_that_ends_in_mid_task_exits_cleanly_and_never_imported_qt():
    script = """
import sys, time
from napari_activeloc.session.dock import DockController, Scheduler
def endless(progress):
    while True:
        progress(0)
        time.sleep(0.01)
DockController(Scheduler()).tasks.runner().run(endless)
assert not {"qtpy", "napari", "magicgui"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
