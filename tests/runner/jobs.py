"""Short ways to write a job."""

import numpy as np

from redfarm_proto.arrays import inline_tensor
from redfarm_proto.v1.job_pb2 import Failure, JobRequest
from redfarm_proto.v1.spec_pb2 import Dims, Generator, Input, Spec


def request_for(kind, dtype, shape, axes=None, *, x=None, acc=None, job=None, **fields):
    """`x` is an array, a Tensor or a distribution's name; `job` has the request's own fields."""
    spec = Spec(kind=kind, dtype=dtype, shape=shape, **fields)
    if axes is not None:
        spec.axes.CopyFrom(Dims(values=axes))
    if isinstance(x, str):
        spec.inputs["x"].CopyFrom(Input(generator=Generator(distribution=x)))
    elif x is not None:
        spec.inputs["x"].tensor.CopyFrom(inline_tensor(x) if isinstance(x, np.ndarray) else x)
    if acc is not None:
        spec.acc.CopyFrom(inline_tensor(np.asarray(acc)))
    return JobRequest(spec=spec, **{"samples": 1} | (job or {}))


def assert_caught(outcome, on="the probe"):
    assert outcome.failure.reason == Failure.WRONG_RESULT, outcome.failure
    assert outcome.failure.message.startswith(f"wrong result on {on}"), outcome.failure
    assert not outcome.result.verified
    assert outcome.result.kernel.source
