# docker build --target gpu --tag tachy:gpu .    needs NVIDIA driver 580 or newer to run
# docker build --target cpu --tag tachy:cpu .

ARG CUDA=13.0.2

FROM python:3.12-slim AS cpu-build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY service service
COPY engines engines
RUN python3 -m venv /opt/tachy && /opt/tachy/bin/pip install --no-cache-dir .

# pycuda has no wheels: it is compiled here, so that the image needs no compiler.
FROM nvidia/cuda:${CUDA}-base-ubuntu24.04 AS gpu-build
# Ubuntu keeps only the latest version of a package, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY service service
COPY engines engines
COPY scripts/install-gpu scripts/
RUN python3 -m venv /opt/tachy && /opt/tachy/bin/python scripts/install-gpu gpu --no-cache-dir

FROM nvidia/cuda:${CUDA}-base-ubuntu24.04 AS gpu
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --create-home tachy
COPY --from=gpu-build /opt/tachy /opt/tachy
ENV PATH=/opt/tachy/bin:$PATH HF_HOME=/data/models TACHY_CACHE_DIR=/data/plans \
    TACHY_HOST=0.0.0.0 TACHY_PORT=8000 TACHY_DEVICE=cuda
USER 10001
# TensorRT and NVRTC load without a driver, so a missing library fails the build and not the first start.
RUN ["python3", "-c", "import tensorrt; from cuda.bindings import nvrtc; print(tensorrt.__version__, nvrtc.nvrtcVersion())"]
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=20m CMD ["python3", "-m", "tachy.server.probe"]
ENTRYPOINT ["tachy"]
CMD ["serve"]

FROM python:3.12-slim AS cpu
RUN useradd --uid 10001 --home-dir /data --create-home tachy
COPY --from=cpu-build /opt/tachy /opt/tachy
ENV PATH=/opt/tachy/bin:$PATH HF_HOME=/data/models TACHY_CACHE_DIR=/data/plans \
    TACHY_HOST=0.0.0.0 TACHY_PORT=8000 TACHY_DEVICE=cpu
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=20m CMD ["python3", "-m", "tachy.server.probe"]
ENTRYPOINT ["tachy"]
CMD ["serve"]
