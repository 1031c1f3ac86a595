# Any image with Python 3.11 or later and its venv module will do as the base.
ARG BASE=docker.io/library/python:3.12-slim

FROM ${BASE} AS build
ARG EXTRAS=s3,gcs,azure
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY operator operator
RUN python3 -m venv /opt/elbowroom \
    && /opt/elbowroom/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM ${BASE}
COPY --from=build /opt/elbowroom /opt/elbowroom
USER 65532:65532
ENTRYPOINT ["/opt/elbowroom/bin/elbowroom"]
