# The targets are redis, front and worker. The context is the repository's root.
# BASE is any Debian or Ubuntu whose python3 is 3.11 or later.
ARG BASE=debian:12-slim

FROM ${BASE} AS common
# Docker gives a new volume the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/redfarm redfarm \
    && install -d -o redfarm -g redfarm /run/redfarm /var/lib/redfarm \
        /var/lib/redfarm/artifacts /var/lib/redfarm/cache /var/lib/redfarm/redis \
    && install -d -m 1777 /var/lib/redfarm/locks

FROM common AS with-python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/redfarm/bin:$PATH

FROM with-python AS installers
COPY requirements.lock /src/
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && python3 -m venv /opt/installers \
    && /opt/installers/bin/pip install --no-cache-dir --constraint /src/requirements.lock \
        py-rattler uv
ENV UV_NO_CACHE=true UV_SYSTEM_CERTS=true UV_COMPILE_BYTECODE=true
WORKDIR /src

FROM installers AS conda
COPY scripts/install_tools.py deploy/install_conda.py deploy/conda.lock ./
RUN /opt/installers/bin/python install_conda.py \
    && rm -rf /root/.cache /opt/*/include /opt/*/lib/*.a /opt/*/share/doc /opt/*/share/man \
        /opt/pocl/bin/spirv-* /opt/pocl/lib/libSPIRV-Tools-* /opt/redis/bin/redis-benchmark

FROM installers AS packages
# The dependencies come first, so that a change to the source does not fetch them again.
COPY pyproject.toml ./
RUN /opt/installers/bin/uv venv --python /usr/bin/python3 /opt/redfarm \
    && /opt/installers/bin/uv pip install --python /opt/redfarm --constraints requirements.lock \
        --requirements pyproject.toml --extra service --extra worker --extra s3
COPY . .
RUN /opt/installers/bin/uv pip install --python /opt/redfarm --no-deps .

FROM common AS redis
COPY --from=conda /opt/redis /opt/redis
COPY --chown=10001:10001 deploy/redis.conf /etc/redfarm/
ENV PATH=/opt/redis/bin:$PATH
USER 10001:10001
ENTRYPOINT ["redis-server"]
CMD ["/etc/redfarm/redis.conf"]

FROM with-python AS front
USER 10001:10001
ENTRYPOINT ["redfarm"]
CMD ["serve"]
COPY --chown=10001:10001 deploy/front_health.py /opt/redfarm/
COPY --from=packages /opt/redfarm /opt/redfarm

FROM with-python AS worker
# A GPU's OpenCL driver, as apt packages.
ARG DRIVER_PACKAGES=
RUN if [ -n "$DRIVER_PACKAGES" ]; then \
        apt-get update \
        && apt-get install -y --no-install-recommends $DRIVER_PACKAGES \
        && rm -rf /var/lib/apt/lists/*; \
    fi \
    && mkdir -p /etc/OpenCL/vendors \
    && ln -s /opt/pocl/etc/OpenCL/vendors/pocl.icd /etc/OpenCL/vendors/
USER 10001:10001
ENTRYPOINT ["redfarm"]
CMD ["worker"]
COPY --from=conda /opt/pocl /opt/pocl
COPY --from=packages /opt/redfarm /opt/redfarm
