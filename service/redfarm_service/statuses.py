"""From the farm's errors to gRPC statuses."""

import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from grpc import StatusCode, aio

from redfarm_artifacts.tensors import UnknownTensorError
from redfarm_model.errors import FarmError, SpecError
from redfarm_proto.routing import NoDeviceError
from redfarm_store.database import StoreError
from redfarm_store.jobs import QueueFullError, UnknownJobError

log = logging.getLogger(__name__)

Context = aio.ServicerContext[Any, Any]

_CODES = {
    SpecError: StatusCode.INVALID_ARGUMENT,
    NoDeviceError: StatusCode.FAILED_PRECONDITION,
    UnknownJobError: StatusCode.NOT_FOUND,
    UnknownTensorError: StatusCode.NOT_FOUND,
    QueueFullError: StatusCode.RESOURCE_EXHAUSTED,
    StoreError: StatusCode.UNAVAILABLE,
}
# Clients drop a status whose metadata passes 8 KiB, and escaping triples bytes beyond ASCII.
_MAX_MESSAGE_BYTES = 2000
_MAX_FIELD_BYTES = 200


@asynccontextmanager
async def statuses(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except FarmError as error:
        code = next((c for kind, c in _CODES.items() if isinstance(error, kind)), None)
        message = str(error).encode()[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
        # Metadata is printable ASCII, and a field may hold an input's name.
        field = error.field if isinstance(error, SpecError) else ""
        field = field.encode("unicode_escape")[:_MAX_FIELD_BYTES].decode()
        metadata = (("redfarm-field", field),) if field else ()
        await context.abort(code or StatusCode.INTERNAL, message, metadata)
    except OSError as error:
        log.error("the artifact store failed: %s", error)
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        await context.abort(
            StatusCode.RESOURCE_EXHAUSTED if full else StatusCode.INTERNAL,
            f"the farm cannot use its artifact store: {error.strerror or type(error).__name__}",
        )
