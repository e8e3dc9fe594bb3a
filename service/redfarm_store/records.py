"""Between protobuf messages and the fields of a job's Redis hash."""

import re
from collections.abc import Mapping
from hashlib import sha256

from google.protobuf.message import Message

from redfarm_proto.tensors import stored_tensors
from redfarm_proto.v1.job_pb2 import Failure, Job, JobRequest, Outcome
from redfarm_store.database import FORMAT

FINAL_STATES = (Job.SUCCEEDED, Job.FAILED, Job.CANCELLED)
SUMMARY_FIELDS = (
    *("owner", "name", "state", "phase", "attempts", "worker"),
    *("submitted", "started", "finished", "failure"),
)
JOB_FIELDS = (*SUMMARY_FIELDS, "result")
# Jobs that ask for a search rank from here on, behind all others.
TUNING_RANK = 10**12


def is_job_id(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{16}", text) is not None


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def retry_key(owner: str, request_id: str) -> str:
    return sha256(f"{owner}\0{request_id}".encode()).hexdigest() if request_id else ""


def has_unknown_fields(request: Message) -> bool:
    """Whether a later release wrote it. Ignoring a field could change what is computed."""
    known = type(request)()
    known.CopyFrom(request)
    known.DiscardUnknownFields()
    return known.ByteSize() != request.ByteSize()


def request_fields(request: JobRequest, owner: str) -> list[str | bytes | int]:
    return [
        *("format", FORMAT, "owner", owner, "name", request.spec.name),
        *("request", request.SerializeToString()),
        *("inputs", " ".join(tensor.digest for tensor in stored_tensors(request.spec))),
    ]


def outcome_fields(outcome: Outcome) -> list[str | bytes]:
    fields: list[str | bytes] = []
    if outcome.HasField("result"):
        digests = [tensor.digest for tensor in outcome.result.outputs.values() if tensor.digest]
        fields += ["result", outcome.result.SerializeToString(), "outputs", " ".join(digests)]
    if outcome.HasField("failure"):
        fields += ["failure", outcome.failure.SerializeToString()]
    return fields


def final_state(outcome: Outcome) -> str:
    if outcome.cancelled:
        return "CANCELLED"
    return "FAILED" if outcome.HasField("failure") else "SUCCEEDED"


def failure_field(reason: Failure.Reason.ValueType, message: str) -> bytes:
    return Failure(reason=reason, message=message).SerializeToString()


def job_from(job_id: str, record: Mapping[str, bytes | None]) -> Job | None:
    fields = {name: value for name, value in record.items() if value is not None}
    if not fields:
        return None
    job = Job(
        id=job_id,
        name=fields["name"].decode(),
        state=Job.State.Value(fields["state"].decode()),
        phase=fields.get("phase", b"").decode(),
        attempts=int(fields["attempts"]),
        worker=fields.get("worker", b"").decode(),
    )
    for name in fields.keys() & {"submitted", "started", "finished"}:
        getattr(job, name).FromMicroseconds(int(fields[name]))
    for name in fields.keys() & {"result", "failure"}:
        getattr(job, name).MergeFromString(fields[name])
    return job
