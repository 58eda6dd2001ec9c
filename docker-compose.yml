# Rankloop for a team. Every setting comes from .env; docs/deployment.md shows how to write it.
name: rankloop

x-rankloop: &rankloop
  build: .
  init: true
  restart: unless-stopped
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgres://rankloop@postgres/rankloop
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    REDIS_URL: redis://redis:6379/0
    RANKLOOP_URL: ${RANKLOOP_URL:?set it in .env, to the address that people will use}
    RANKLOOP_SECRET_KEY: ${RANKLOOP_SECRET_KEY:?set it in .env}
    RANKLOOP_LOG_FORMAT: ${RANKLOOP_LOG_FORMAT:-json}
  volumes:
    - home:/data
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *rankloop
  stop_grace_period: 330s # a run has five minutes to save its state
  shm_size: 2gb # through which the processes of one run talk
  healthcheck:
    test: [CMD, rankloop, doctor, --only, worker]
    interval: 30s
    start_period: 30s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: rankloop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it sets a new database up, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rankloop]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # it only wakes workers, so nothing in it is worth keeping
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  migrate:
    <<: *rankloop
    command: migrate
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *rankloop
    command: serve --no-worker --host 0.0.0.0 --port 8000
    ports:
      - ${RANKLOOP_LISTEN:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *worker
    command: worker --queue ${RANKLOOP_CPU_QUEUES:-default webhooks index generate train}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args: {TORCH_INDEX: "https://pypi.org/simple"}
    command: worker --queue index generate train
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  home:
  postgres:
