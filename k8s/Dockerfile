# From the repository's root: docker build -f k8s/Dockerfile -t memshard .
# Any base with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY src src
COPY protos protos
COPY client client
COPY router router
COPY shard shard
COPY loadtest loadtest
RUN python3 -m venv /opt/memshard \
    && /opt/memshard/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${BASE}
COPY --from=build /opt/memshard /opt/memshard
RUN mkdir /data && chown 10001:10001 /data
ENV PATH=/opt/memshard/bin:/usr/local/bin:/usr/bin:/bin
# The root file system may be read-only. Here the compiled ranking outlives a restart.
ENV NUMBA_CACHE_DIR=/data/compiled
# Otherwise glibc gives each thread a heap, which keeps the most that it ever held.
ENV MALLOC_ARENA_MAX=2
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["memshard"]
CMD ["--help"]
