FROM python:3.12.12-slim-bookworm

ENV PYTHONUNBUFFERED=1 \
    WALLBREAK_HOME=/data \
    HF_HOME=/data/models

# Snapshots of working trees and the release pipeline run git.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home wallbreak \
    && install -d -o wallbreak -g wallbreak -m 700 /data

WORKDIR /app
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY wallbreak wallbreak
# As constraints, the lock file fixes every version and brings in none of the development tools.
RUN pip install --no-cache-dir --constraint requirements.lock ".[embeddings,grpc,postgres,pydantic-ai]" \
    && rm -r wallbreak

COPY worker.py ./
COPY workflows workflows
COPY activities activities

USER 10001
CMD ["python", "worker.py"]
