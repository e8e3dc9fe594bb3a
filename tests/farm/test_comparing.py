"""A job with a base, through `redfarm up`."""

import numpy as np

from redfarm_proto.tensors import digest_of
from redfarm_proto.v1.farm_pb2 import TensorRef, UploadRequest
from redfarm_proto.v1.job_pb2 import Comparison, Job
from redfarm_proto.v1.spec_pb2 import Tensor
from tests.support.farm import finished, job_request, stub_for, submit


def test_a_worker_fetches_the_bases_tensors(farm_address):
    data = np.arange(8, dtype=np.int32).tobytes()
    stored = TensorRef(digest=digest_of(data), size_bytes=len(data))
    request = job_request(base=job_request().spec, threshold=1e6)
    request.base.inputs["x"].tensor.CopyFrom(Tensor(dtype="i32", shape=[8], digest=stored.digest))
    with stub_for(farm_address) as stub:
        stub.Upload(iter([UploadRequest(tensor=stored), UploadRequest(data=data)]))
        job = finished(stub, submit(stub, request))
    found = job.result.comparison
    assert (job.state, found.verdict) == (Job.SUCCEEDED, Comparison.SAME), found.base_failure
    assert found.base_kernel == job.result.kernel
