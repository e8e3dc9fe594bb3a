"""The farm's metrics, for Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server

from redfarm_store.database import Database


@contextmanager
def serve_metrics(database: Database, host: str, port: int) -> Iterator[str]:
    """Serves them over HTTP, and gives the address."""
    server, _ = start_http_server(port, host, CollectorRegistry())
    try:
        yield f"{host}:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
