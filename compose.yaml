# Export RECSYS_API_KEY and POSTGRES_PASSWORD. Then train once, and serve:
#
#   docker compose run --rm recsys train synthetic --out run
#   docker compose up --detach
#
# Later trainings add what was posted, with --store postgresql://recsys@database/recsys.
services:
  recsys:
    build: .
    environment:
      RECSYS_API_KEY: ${RECSYS_API_KEY:?choose a key}
      RECSYS_STORE: postgresql://recsys@database/recsys
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["runs:/data"]
    read_only: true
    tmpfs: [/tmp]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s # the server gives requests in progress 25
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: recsys
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the server that first sets up the database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, recsys]
      interval: 2s
      retries: 30

volumes:
  runs:
  database:
