"""Runs the front end until SIGINT or SIGTERM."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
from dataclasses import dataclass

from grpc import aio
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse as Health
from grpc_reflection.v1alpha import reflection

from redfarm_artifacts.tensors import TensorStore
from redfarm_model.errors import FarmError, SpecError
from redfarm_model.limits import Limits
from redfarm_proto.v1 import farm_pb2, farm_pb2_grpc
from redfarm_service.admission import Admission
from redfarm_service.servicer import FarmService
from redfarm_service.sweeper import Sweeper
from redfarm_service.watchers import Watchers
from redfarm_store.calls import Calls, celery_app
from redfarm_store.database import Database, StoreError
from redfarm_store.jobs import Jobs
from redfarm_store.queues import Queues
from redfarm_store.registry import Registry
from redfarm_store.searches import Searches

log = logging.getLogger(__name__)

_SERVICE = farm_pb2.DESCRIPTOR.services_by_name["Farm"].full_name
_SWEEP_SECONDS = 0.5
_STOP_SECONDS = 0.5
_HOUR = 3600.0


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    redis_url: str
    artifacts: str
    limits: Limits
    grace_seconds: float


def check_host(host: str, insecure: bool) -> None:
    try:
        loopback = host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = False
    if not (loopback or insecure):
        raise SpecError(
            f"--host {host} is not a loopback address, and anyone who reaches the farm can use it; "
            "add --insecure to allow that",
            "host",
        )


def run_front_end(settings: Settings) -> None:
    logging.basicConfig(format="%(asctime)s front end: %(message)s")
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    database, tensors = Database(settings.redis_url), TensorStore(settings.artifacts)
    registry, calls = Registry(database), Calls(database, celery_app(settings.redis_url))
    admission = Admission(Jobs(database), registry, calls, tensors, settings.limits)
    sweeper = Sweeper(
        Queues(database),
        Searches(database),
        registry,
        calls,
        settings.limits,
        settings.grace_seconds,
    )
    watchers, checks = Watchers(), health.aio.HealthServicer()

    # By default gRPC shares a taken port with its owner, and splits the clients between them.
    server = aio.server(options=[("grpc.so_reuseport", 0)])
    farm_pb2_grpc.add_FarmServicer_to_server(FarmService(admission, watchers), server)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        (_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), server
    )
    address = _bind(server, settings.host, settings.port)
    await checks.set(_SERVICE, Health.SERVING)

    async def sweep() -> None:
        was_reachable = True
        while True:
            reachable = True
            try:
                await asyncio.to_thread(sweeper.sweep)
            except StoreError as error:
                reachable = False
                if was_reachable:
                    log.warning("%s", error)
            if reachable != was_reachable:
                for service in ("", _SERVICE):
                    await checks.set(service, Health.SERVING if reachable else Health.NOT_SERVING)
            was_reachable = reachable
            await asyncio.sleep(_SWEEP_SECONDS)

    with watchers.listening(database):
        await server.start()
        print(f"listening on {address}", flush=True)
        try:
            async with asyncio.TaskGroup() as group:
                chores = [group.create_task(c) for c in (sweep(), _tidy(tensors, settings.limits))]
                await stop.wait()
                for chore in chores:
                    chore.cancel()
        finally:
            await checks.enter_graceful_shutdown()
            await server.stop(_STOP_SECONDS)


async def _tidy(tensors: TensorStore, limits: Limits) -> None:
    while True:
        try:
            await asyncio.to_thread(tensors.remove_leftovers, _HOUR + limits.job_seconds)
        except OSError as error:
            log.warning("cannot tidy the artifact store: %s", error)
        await asyncio.sleep(_HOUR)


def _bind(server: aio.Server, host: str, port: int) -> str:
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        # gRPC's own error does not say why it could not bind.
        socket.create_server((host, port), family=family).close()
        return f"{shown}:{server.add_insecure_port(f'{shown}:{port}')}"
    except (OSError, RuntimeError) as error:
        code = getattr(error, "errno", None) or 0
        raise FarmError(
            f"cannot listen on {shown}:{port}: {os.strerror(code) if code > 0 else error}; "
            "choose another --port or --host (--port 0 picks a free one)"
        ) from None
