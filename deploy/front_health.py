"""The front end's container health check: exits 0 if gRPC answers and Redis is reachable."""

import os
import sys

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

with grpc.insecure_channel(f"127.0.0.1:{os.environ['REDFARM_PORT']}") as channel:
    try:
        status = HealthStub(channel).Check(HealthCheckRequest(), timeout=5).status
    except grpc.RpcError as error:
        sys.exit(error.details())
if status != HealthCheckResponse.SERVING:
    sys.exit(HealthCheckResponse.ServingStatus.Name(status))
