# AMD GPUs, on AMD's own ROCm image. The host needs the amdgpu kernel driver.
services:
  worker:
    build:
      args:
        BASE: rocm/dev-ubuntu-24.04:${ROCM_VERSION:-6.4.3}
        DRIVER_PACKAGES: rocm-opencl-runtime
    command: [worker, --device, gpu]
    devices: [/dev/kfd, /dev/dri]
    # By number, because the group's name means another number in the image, or none.
    group_add:
      - ${RENDER_GID:?set it to the group of the GPU, which 'stat -c %g /dev/kfd' prints}
