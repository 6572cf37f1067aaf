# NEO4J_PASSWORD=... docker compose -f docker/compose.yaml up
name: kbinfer

x-kbinfer: &kbinfer
  build: &image
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    NEO4J_PASSWORD: ${NEO4J_PASSWORD:?Set NEO4J_PASSWORD to a password of 8 or more characters}
  volumes:
    - home:/home/kbinfer
    - ${KBINFER_FILES:-.}:/files:ro

services:
  neo4j:
    image: neo4j:2026.08.1-community
    # The image's own NEO4J_AUTH cannot hold a password that has a slash in it.
    entrypoint: [tini, -g, --, bash, -ec]
    command:
      - |
        su-exec neo4j:neo4j neo4j-admin dbms set-initial-password -- "$$INITIAL_PASSWORD"
        exec /startup/docker-entrypoint.sh neo4j
    environment:
      INITIAL_PASSWORD: ${NEO4J_PASSWORD:?Set NEO4J_PASSWORD to a password of 8 or more characters}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_server_fleet__discovery_enabled: "false"
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j:/data
    healthcheck:
      test: wget --quiet --spider http://localhost:7474
      interval: 5s
      retries: 30

  connect:
    <<: *kbinfer
    command: connect bolt://neo4j:7687 --allow-writes
    depends_on:
      neo4j:
        condition: service_healthy

  kbinfer:
    <<: *kbinfer
    command: run ${KBINFER_SOURCE:-fb15k-237}
    depends_on:
      connect:
        condition: service_completed_successfully

  # With --profile cluster. Dask has no password, so none of its ports is published.
  scheduler:
    build: *image
    profiles: [cluster]
    entrypoint: dask scheduler --no-dashboard

  worker:
    build: *image
    profiles: [cluster]
    # Each worker holds the whole graph. Dask would allow it only its share of the cores in memory.
    entrypoint: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 1.0 --no-dashboard
    deploy:
      replicas: ${KBINFER_WORKERS:-2}
    depends_on: [scheduler]

volumes:
  home:
  neo4j:
