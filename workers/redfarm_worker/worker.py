"""The Celery worker of one device."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from celery import Celery

from redfarm_artifacts.tensors import TensorStore
from redfarm_artifacts.winners import WinnerStore
from redfarm_model.errors import FarmError
from redfarm_proto.v1.job_pb2 import Device
from redfarm_runner.supervisor import Runner
from redfarm_store.calls import TAKE_NEXT, Calls, celery_app
from redfarm_store.database import LEASE_SECONDS, Database, StoreError
from redfarm_store.queues import Queues
from redfarm_store.registry import Registry
from redfarm_store.routes import routes_served
from redfarm_store.searches import Searches
from redfarm_worker.attempt import Attempt
from redfarm_worker.leases import Leases
from redfarm_worker.searching import advance_a_search, open_search
from redfarm_worker.station import Station
from redfarm_worker.winners import Winners

log = logging.getLogger(__name__)

READY = "serving"
_BEAT_SECONDS = 1.0


def serve_device(device_id: str, name: str, redis_url: str, artifacts: str) -> None:
    """Serves one of this host's devices as `name`, until SIGINT or SIGTERM."""
    database, tensors = Database(redis_url), TensorStore(artifacts)
    with Runner(device_id) as runner:
        device = Device()
        device.CopyFrom(runner.device)
        device.id = device.worker = name
        app, stopping = celery_app(redis_url), threading.Event()
        station = Station(
            device=device,
            runner=runner,
            queues=Queues(database),
            searches=Searches(database),
            registry=Registry(database),
            calls=Calls(database, app),
            tensors=tensors,
            winners=Winners(WinnerStore(tensors), device),
            leases=Leases(stopping),
            stopping=stopping,
        )
        with _registered(station.registry, device):
            _consume(app, station)


def _work(station: Station, called: str) -> None:
    """Does one thing: an ordinary job, else a step of a search, else the opening of a new one.

    Searches that shared a device would each get a part of their time, so a new one comes last.
    """
    queues, worker = station.queues, station.device.worker
    routes = sorted(routes_served(station.device), key=lambda route: route != called)
    for route in routes:
        if claim := queues.claim(route, worker, tuning=False):
            Attempt(station, claim).run()
            break
    else:
        if not advance_a_search(station) and (claim := queues.claim(called, worker)):
            if claim.request.HasField("tune"):
                open_search(station, claim)
            else:
                Attempt(station, claim).run()


def _consume(app: Celery, station: Station) -> None:
    # Held for the whole of an attempt. After a reconnection Celery may deliver a call early.
    busy = threading.Lock()

    @app.task(name=TAKE_NEXT)
    def take_next(route: str) -> None:
        # A call that is dropped here is replaced by the sweeper.
        with busy, suppress(StoreError):
            if not station.stopping.is_set():
                _work(station, route)

    def stop(*_: object) -> None:
        if not station.stopping.is_set():
            station.stopping.set()
            raise SystemExit(0)

    # The bare controller, since Celery's command line would add a banner and signal handlers.
    controller = app.WorkController(
        hostname=station.device.worker,
        queues=routes_served(station.device),
        pool="threads",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        ready_callback=lambda _: print(READY, station.device.id, flush=True),
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        controller.start()
    finally:
        station.stopping.set()
        with busy:
            pass


@contextmanager
def _registered(registry: Registry, device: Device) -> Iterator[None]:
    # A worker that was killed holds the name until its lease ends.
    deadline = time.monotonic() + LEASE_SECONDS + _BEAT_SECONDS
    while not registry.announce(device):
        if time.monotonic() > deadline:
            raise FarmError(f"the farm already has a worker {device.id}; choose another --name")
        time.sleep(0.1)
    leaving = threading.Event()

    def beat() -> None:
        while not leaving.wait(_BEAT_SECONDS):
            with suppress(StoreError):
                registry.announce(device)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        leaving.set()
        heart.join()
        with suppress(StoreError):
            registry.withdraw(device)
