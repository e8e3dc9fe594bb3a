# NVIDIA GPUs. The host needs NVIDIA's driver and Container Toolkit, which mounts the OpenCL library
# for the `compute` capability.
services:
  worker:
    command: [worker, --device, gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, compute, utility]}
