# uv installs the Python that .python-version names. The compiler is for openTSNE, which has no
# build for arm64.
FROM ghcr.io/astral-sh/uv:trixie-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates g++
ENV UV_PYTHON_INSTALL_DIR=/app/python
WORKDIR /app
COPY .python-version pyproject.toml uv.lock README.md LICENSE ./
RUN uv sync --frozen --no-dev --extra cluster --extra map --no-install-project --no-cache
COPY kbinfer kbinfer
COPY loaders loaders
COPY cypher cypher
RUN uv sync --frozen --no-dev --extra cluster --extra map --no-editable --no-cache

FROM debian:trixie-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /app /app
RUN useradd --create-home kbinfer
USER kbinfer
WORKDIR /home/kbinfer
ENV PATH=/app/.venv/bin:$PATH KBINFER_WORKSPACE=/home/kbinfer/workspace
ENTRYPOINT ["kbinfer"]
CMD ["--help"]
