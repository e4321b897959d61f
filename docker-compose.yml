# ENSEMBLERY_API_KEY and POSTGRES_PASSWORD come from the environment or from a .env file, which may hold any other
# setting too. See docs/running.md.
x-ensemblery: &ensemblery
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s # open requests get 10 s
  env_file:
    - path: .env
      required: false
  volumes:
    - kernels:/data
  depends_on:
    postgres:
      condition: service_healthy

x-database: &database
  ENSEMBLERY_DATABASE_URL: postgresql://ensemblery@postgres/ensemblery
  # Outside the URL, a password may hold any character.
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD to a long random text}

services:
  api:
    <<: *ensemblery
    command: ["serve", "--host", "0.0.0.0", "--no-worker"]
    environment:
      <<: *database
      ENSEMBLERY_API_KEY: ${ENSEMBLERY_API_KEY:?Set ENSEMBLERY_API_KEY to a long random text}
    ports:
      - "${ENSEMBLERY_PUBLISH:-127.0.0.1:8000}:8000"

  worker:
    <<: *ensemblery
    command: ["worker"]
    environment:
      <<: *database
      ENSEMBLERY_DASK_SCHEDULER: ${ENSEMBLERY_DASK_SCHEDULER:-}
    networks: [default, dask]
    healthcheck: &no-healthcheck
      disable: true # the image's check asks the API, and a worker has none

  # See docs/cluster.md. Dask runs whatever it is sent, so only the training workers share its network.
  dask-scheduler: &dask
    profiles: [dask]
    build: .
    init: true
    restart: unless-stopped
    entrypoint: ["dask"]
    command: ["scheduler", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    networks: [dask]
    healthcheck: *no-healthcheck

  dask-worker:
    <<: *dask
    command: ["worker", "tcp://dask-scheduler:8786", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    volumes:
      - dask-kernels:/data # cluster tasks must not write machine code that the API or a training worker loads
    deploy:
      replicas: 2

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: ensemblery
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD to a long random text}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first start runs a short-lived server on the socket alone.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "ensemblery"]
      interval: 2s
      retries: 30

networks:
  dask:
    internal: true

volumes:
  kernels:
  dask-kernels:
  postgres:
