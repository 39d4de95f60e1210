"""Sharing chunks of frames or tiles among Dask workers."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from uuid import uuid4

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster, Security, WorkerPlugin, get_worker

from napari_activeloc.batch.job import Chunk, Job, Outcome, TileChunk
from napari_activeloc.core.compute import THREADS_VARIABLE, thread_count
from napari_activeloc.core.errors import ActiveLocError

logger = logging.getLogger(__name__)

_CHUNKS_PER_THREAD = 3
"""Submitted at once. Guessed: enough that no worker idles, and a bound keeps memory flat."""
_POLL_S = 0.1
"""Between looks at the tasks. Guessed: short beside the time that a chunk takes."""
_REPLY_TIMEOUT_S = 60
"""Guessed. A scheduler that is silent for this long is taken to be dead rather than busy."""


class _JobPlugin(WorkerPlugin):
    """Dask gives a plugin to every worker once, also to one that joins later or replaces a dead one."""

    def __init__(self, job: Job) -> None:
        self.job = job


def _detect_chunk(plugin_name: str, chunk: Chunk) -> list[Outcome]:
    """Runs on a worker."""
    job = get_worker().plugins[plugin_name].job  # type: ignore[attr-defined]
    if not job.reads_array:
        return job.run(chunk)
    with dask.config.set(scheduler="synchronous"):  # or reading a lazy array would wait for a free worker
        return job.run(chunk)


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    """Start a cluster that listens on loopback only, with throwaway TLS keys that keep other users out."""
    with (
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
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        # Now and then a worker loses its connection just after joining, and Dask does not replace it.
        if missing := workers - len(client.nthreads()):
            cluster.scale(workers + missing)
            client.wait_for_workers(workers, _REPLY_TIMEOUT_S)
        logger.info("Started %d workers.", workers)
        yield client


@contextmanager
def remote_client(address: str, tls_files: dict[str, Path]) -> Iterator[Client]:
    """Connect to a running scheduler. `tls_files` are arguments of Dask's `Security`."""
    security = _security(address, tls_files)
    try:
        client = Client(address, security=security, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ActiveLocError(
            f"Cannot connect to the Dask scheduler at {address}. Check that it is running, and that the "
            f"address and any TLS keys are its own. ({error})"
        ) from error
    with client:
        logger.info("Connected to the scheduler at %s.", address)
        yield client


def _security(address: str, tls_files: dict[str, Path]) -> Security:
    """Checked before connecting, as Dask retries or hangs on keys that can never work."""
    uses_tls = address.startswith(("tls://", "wss://"))
    if tls_files and not uses_tls:
        raise ActiveLocError(f"TLS keys are for a scheduler whose address starts with tls://, not {address}.")
    try:
        # Dask's own configuration supplies whatever is not given.
        security = Security(**{name: str(path) for name, path in tls_files.items()})
        has_keys = security.get_connection_args("client")["ssl_context"] is not None
    except OSError as error:
        raise ActiveLocError(
            f"Cannot use the TLS keys. They must be PEM files, and the key must be the "
            f"certificate's. ({error})"
        ) from error
    if uses_tls and not has_keys:
        raise ActiveLocError(
            f"The scheduler at {address} needs TLS keys. Give --tls-ca-file, --tls-cert and --tls-key."
        )
    return security


def detect_chunks(
    client: Client, job: Job, chunks: Iterator[Chunk], while_waiting: Callable[[], None]
) -> Generator[list[Outcome]]:
    """Each chunk's outcomes, in the order in which they finish. `while_waiting` may raise `Cancelled`."""
    plugin_name = f"activeloc-{uuid4().hex}"
    try:
        client.register_plugin(_JobPlugin(job), plugin_name)
        yield from _submit_and_gather(client, plugin_name, chunks, while_waiting)
    except ImportError as error:
        raise ActiveLocError(
            f"The cluster needs the same packages as this machine, napari-activeloc among them. ({error})"
        ) from error
    except (OSError, CancelledError) as error:
        raise _connection_lost() from error
    except Exception as error:
        if client.status != "running":  # a closed client raises errors of several other kinds
            raise _connection_lost() from error
        raise
    finally:
        if client.status == "running":
            # Asked from the client's own loop, so that a silent scheduler cannot hold up the run's end.
            with suppress(OSError, ValueError):
                client.sync(client.unregister_worker_plugin, plugin_name, callback_timeout=_REPLY_TIMEOUT_S)


def _connection_lost() -> ActiveLocError:
    return ActiveLocError(
        "Lost the connection to the Dask scheduler. The finished frames are kept: run the same command "
        "again to go on."
    )


def _submit_and_gather(
    client: Client, plugin_name: str, chunks: Iterator[Chunk], while_waiting: Callable[[], None]
) -> Iterator[list[Outcome]]:
    # Polling, unlike `as_completed`, notices a cluster with no workers and lets the user cancel meanwhile.
    pending: dict[Future, Chunk] = {}
    had_workers = True
    while True:
        if client.status != "running":
            raise _connection_lost()
        threads = sum(client.nthreads(callback_timeout=_REPLY_TIMEOUT_S).values())
        if had_workers and not threads:
            logger.warning("The cluster has no workers. Waiting for one to join; Ctrl+C stops the run.")
        had_workers = threads > 0

        # Tasks are submitted even with no workers, since they are what makes an adaptive cluster start some.
        room = _CHUNKS_PER_THREAD * max(threads, 1) - len(pending)
        for chunk in islice(chunks, max(room, 0)):
            pending[client.submit(_detect_chunk, plugin_name, chunk, pure=False)] = chunk
        if not pending:
            return

        finished = [future for future in pending if future.done()]
        for future in finished:
            yield _outcomes(future, pending.pop(future))
        if not finished:
            while_waiting()
            time.sleep(_POLL_S)


def _outcomes(future: Future, chunk: Chunk) -> list[Outcome]:
    try:
        return future.result()
    except KilledWorker:
        if isinstance(chunk, TileChunk):
            problem = f"Workers died again and again on {chunk.key.file} (frame {chunk.frame})."
            return [Outcome(chunk.frame, [], problem, task) for task in chunk.tasks]
        return [
            Outcome(frame, [], f"Workers died again and again on {key.file} (frame {frame}).")
            for frame, key in chunk
        ]
