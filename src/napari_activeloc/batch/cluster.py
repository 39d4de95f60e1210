"""Sharing runs of frames among Dask workers."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from uuid import uuid4

from distributed import Client, Future, KilledWorker, LocalCluster, WorkerPlugin, as_completed, get_worker

from napari_activeloc.batch.job import Job, Outcome
from napari_activeloc.core.compute import THREADS_VARIABLE, thread_count
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import FrameKey

Run = list[tuple[int, FrameKey]]

_RUNS_PER_THREAD = 3
"""Under way at once. A bound keeps memory flat."""


class _Carrier(WorkerPlugin):
    """Dask gives a plugin to every worker once, also to one that joins later or replaces a dead one."""

    def __init__(self, job: Job) -> None:
        self.job = job


def _work(carrier: str, run: Run) -> list[Outcome]:
    return get_worker().plugins[carrier].job.run(run)  # type: ignore[attr-defined]


@contextmanager
def connected(workers: int, scheduler: str | None) -> Iterator[Client]:
    """A local cluster listens on loopback only, with throwaway TLS keys that keep other users out."""
    with ExitStack() as resources:
        cluster = scheduler or resources.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                security=True,
                protocol="tls",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=None,
                env={THREADS_VARIABLE: str(max(thread_count() // workers, 1))},
            )
        )
        try:
            client = resources.enter_context(Client(cluster, set_as_default=False))
        except (OSError, ValueError) as error:
            raise ActiveLocError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from error
        yield client


def outcomes_from(client: Client, job: Job, runs: Iterator[Run]) -> Generator[list[Outcome]]:
    """In the order in which they finish."""
    carrier, under_way = f"activeloc-{uuid4().hex}", as_completed(loop=client.loop)
    given: dict[Future, Run] = {}

    def top_up() -> None:
        room = _RUNS_PER_THREAD * max(sum(client.nthreads().values()), 1) - len(given)
        for run in islice(runs, max(room, 0)):
            under_way.add(future := client.submit(_work, carrier, run, pure=False))
            given[future] = run

    client.register_plugin(_Carrier(job), carrier)
    try:
        top_up()
        for future in under_way:
            run = given.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                yield [
                    Outcome(n, [], f"Workers died again and again on {key.file} (frame {n}).")
                    for n, key in run
                ]
            top_up()
    finally:
        if client.status == "running":
            client.unregister_worker_plugin(carrier)
