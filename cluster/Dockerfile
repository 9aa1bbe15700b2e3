# The image for cluster/kuberay.yaml. Build it from the root of this repository.
# torch's wheels bring CUDA with them, and the node supplies the driver.
FROM python:3.12-slim
# gcc for Triton, wget for KubeRay's health checks, tar for `kubectl cp`.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev tar tmux wget && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml constraints.txt README.md /source/
COPY tabmixer /source/tabmixer
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[cluster]' && useradd --create-home --uid 1000 ray
# Where GKE mounts the driver's libraries.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000
WORKDIR /home/ray
# Numba reads only a cache directory that it can write to, so user 1000 compiles the CPU kernels, into its own.
# The cache is keyed on the CPU model: kuberay.yaml repeats this command for a node that differs from the build machine.
ENV NUMBA_CACHE_DIR=/home/ray/.cache/numba
RUN python -I -c 'from tabmixer.model.cpu.network import load_kernels; load_kernels()'
COPY --chown=1000 search_spaces search_spaces
