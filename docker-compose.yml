# See docs/deployment.md. Both passwords go into URLs: make them with `openssl rand -hex 24`.
x-environment: &environment
  DAGSTER_POSTGRES_URL: postgresql+psycopg2://rubricate:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/rubricate
  RUBRICATE_CACHE: postgresql://rubricate:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/rubricate
  RUBRICATE_BROKER: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-rubricate: &rubricate
  build: .
  image: rubricate
  init: true
  restart: unless-stopped
  # Models' keys, RUBRICATE_WEBHOOK, RUBRICATE_ARTIFACTS and the like.
  env_file: .env
  environment: *environment
  volumes:
    - home:/var/lib/rubricate
    - models:/var/lib/models
    - ./deploy/dagster.yaml:/var/lib/rubricate/dagster/dagster.yaml:ro
    - ./deploy/workspace.yaml:/home/rubricate/workspace.yaml:ro
    - ./deploy/settings.yaml:/var/lib/rubricate/settings.yaml:ro
    - ./deploy/tasks:/var/lib/rubricate/tasks
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-gpu: &gpu
  profiles: [gpu]
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: all, capabilities: [gpu]}
  shm_size: 8gb

services:
  # Runs, sensors and schedules execute here, where the web server can reach them to stop a run.
  code:
    <<: *rubricate
    # A new container must know its predecessor's runs as its own.
    hostname: code
    command: dagster api grpc --module-name rubricate.orchestration.definitions --host 0.0.0.0 --port 4000

  webserver:
    <<: *rubricate
    # Every address of the container, which is published to the host's loopback alone.
    command: dagster-webserver --workspace workspace.yaml --host 0.0.0.0 --port 3000
    ports: ["127.0.0.1:3000:3000"]

  daemon:
    <<: *rubricate
    command: dagster-daemon run --workspace workspace.yaml

  worker:
    <<: *rubricate
    command: celery --app rubricate.orchestration.worker worker --concurrency 1 --queues dagster
    deploy: {replicas: 2}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rubricate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username rubricate
      interval: 3s
      retries: 20

  redis:
    image: redis:8
    restart: unless-stopped
    command: ["redis-server", "--appendonly", "yes", "--requirepass", "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 3s
      retries: 20

  trainer:
    <<: [*gpu, *rubricate]
    build:
      context: .
      args: {EXTRAS: "cluster,s3,vllm"}
    image: rubricate-trainer
    command: celery --app rubricate.orchestration.worker worker --concurrency 1 --queues gpu
    environment:
      <<: *environment
      CUDA_VISIBLE_DEVICES: ${TRAINER_GPUS:-1}

  # The judge. Training never shares it, since rollouts would replace its weights.
  vllm:
    <<: *gpu
    image: vllm/vllm-openai:${VLLM_VERSION:-latest}
    restart: unless-stopped
    command: ${VLLM_MODEL:-HuggingFaceTB/SmolLM2-1.7B-Instruct} --port 8000
    environment:
      CUDA_VISIBLE_DEVICES: ${JUDGE_GPUS:-0}
      HF_HUB_DISABLE_TELEMETRY: "1"
      VLLM_NO_USAGE_STATS: "1"
    volumes: ["judge:/root/.cache/huggingface"]

volumes:
  home:
  judge:
  models:
  postgres:
  redis:
