FROM python:3.12-slim

RUN pip install --no-cache-dir uv
WORKDIR /app
COPY pyproject.toml uv.lock README.md LICENSE ./
RUN uv sync --frozen --no-dev --extra cluster --no-install-project --no-cache
COPY kbinfer kbinfer
COPY loaders loaders
COPY cypher cypher
RUN uv sync --frozen --no-dev --extra cluster --no-editable --no-cache

RUN useradd --create-home kbinfer
USER kbinfer
WORKDIR /home/kbinfer
ENV PATH=/app/.venv/bin:$PATH KBINFER_WORKSPACE=/home/kbinfer/workspace
ENTRYPOINT ["kbinfer"]
CMD ["--help"]
