"""Dask: local processes, or somebody's scheduler. Importing this module needs the extra `archives`."""

import logging
import signal
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any
from uuid import uuid4

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, Nanny, Scheduler, Security, SpecCluster, Worker, as_completed
from distributed.system import MEMORY_LIMIT

from nidsmon.archives.jobs import Job, Outcome, abandon, rehearse
from nidsmon.archives.work import Work
from nidsmon.errors import InputError, NidsmonError

_BYTES_PER_WORKER = 2 << 30
_CONNECT_SECONDS = 10
_LOOPBACK = {"host": "127.0.0.1", "protocol": "tls://"}

log = logging.getLogger(__name__)


class _WithoutHttp:
    """Dask opens a web server on every node, even when told to have no dashboard."""

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        pass


class _Scheduler(_WithoutHttp, Scheduler):
    pass


class _Worker(_WithoutHttp, Worker):
    pass


def run_jobs(jobs: Sequence[Job], cluster: str | None, workers: int | None) -> Generator[Outcome]:
    """In order of completion. Closing the generator stops the jobs."""
    run_id = uuid4().hex
    with _connected(cluster, jobs[0].work) if cluster else _local(min(workers or _room(), len(jobs))) as client:
        keys = [f"nidsmon-{run_id}-{number}" for number in range(len(jobs))]
        futures = client.map(Job.run, jobs, key=keys, run_id=run_id)
        waiting = dict(zip(keys, jobs, strict=True))
        try:
            for future in as_completed(futures, loop=client.loop):
                yield _outcome(future, waiting.pop(future.key))
        finally:
            if waiting and client.status == "running":
                with suppress(OSError):
                    client.cancel(futures)
                    client.run(abandon, run_id, on_error="ignore")


def _outcome(future: Any, job: Job) -> Outcome:
    try:
        return future.result()
    except KilledWorker:
        return Outcome(job.capture, error=NidsmonError("each worker that tried it died"))
    except CancelledError as error:
        raise NidsmonError("the scheduler was lost; run the command again to do the rest") from error


def _room() -> int:
    return max(min(CPU_COUNT, MEMORY_LIMIT // _BYTES_PER_WORKER), 1)


@contextmanager
def _local(workers: int) -> Iterator[Client]:
    """Whoever can reach a scheduler can run code in its workers, so it admits only this run's throw-away key."""
    security = Security.temporary()
    shared = {**_LOOPBACK, "security": security}
    options = {"worker_class": _Worker, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL, **shared}
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
        with _holding_back_ctrl_c():
            cluster = SpecCluster(
                {number: {"cls": Nanny, "options": options} for number in range(workers)},
                {"cls": _Scheduler, "options": {"port": 0, "dashboard": False, **shared}},
                security=security,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def _holding_back_ctrl_c() -> Iterator[None]:
    """A terminal sends it to the workers too. Dask's threads inherit this mask, and hand it on to every worker."""
    resource_tracker.ensure_running()  # Starting it would lift the mask.
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@contextmanager
def _connected(address: str, work: Work) -> Iterator[Client]:
    with _client_of(address) as client:
        if not client.nthreads():
            log.info("Waiting for a worker to join %s", address)
            client.wait_for_workers(1)
        hosts = {worker["host"] for worker in client.scheduler_info(n_workers=-1)["workers"].values()}
        rehearsals = [
            client.submit(rehearse, work, workers=host, allow_other_workers=True, pure=False) for host in hosts
        ]
        try:
            client.gather(rehearsals)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise NidsmonError(f"{address} cannot run nidsmon's jobs: {cause}") from error
        yield client


def _client_of(address: str) -> AbstractContextManager[Client]:
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {str(error).splitlines()[0]}") from error
