# Servers for the sample and for `npm run test:integration`. Start them with `docker compose up --wait`.
#
#   DATABASE_URL=postgres://root@127.0.0.1:5432/test
#   REPLICA_URL=postgres://root@127.0.0.1:5433/test
#   MYSQL_URL=mysql://root@127.0.0.1:3306/test
#   REDIS_URL=redis://127.0.0.1:6379
#
# They ask for no password, so keep their ports bound to loopback.
services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: root
      POSTGRES_DB: test
      POSTGRES_HOST_AUTH_METHOD: trust
    ports: ['127.0.0.1:5432:5432']
    configs:
      - { source: allow-standby, target: /docker-entrypoint-initdb.d/allow-standby.sh }
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=root, --dbname=test]
      interval: 1s
      retries: 60

  # A streaming standby of the above, for the sample.
  standby:
    image: postgres:15
    user: postgres
    depends_on:
      postgres: { condition: service_healthy }
    entrypoint: [bash, -ec]
    command:
      - |
        [ -s "$$PGDATA/PG_VERSION" ] || pg_basebackup -h postgres -U root -D "$$PGDATA" -R -c fast
        chmod 700 "$$PGDATA"
        exec postgres
    ports: ['127.0.0.1:5433:5432']
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=root, --dbname=test]
      interval: 1s
      retries: 60

  mariadb:
    image: mariadb:10.11
    environment:
      MARIADB_DATABASE: test
      MARIADB_ALLOW_EMPTY_ROOT_PASSWORD: '1'
    ports: ['127.0.0.1:3306:3306']
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 1s
      retries: 60

  redis:
    image: redis:7
    ports: ['127.0.0.1:6379:6379']
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 1s
      retries: 60

  # Only for .ci/clients.
  rabbitmq:
    image: rabbitmq:3
    ports: ['127.0.0.1:5672:5672']
    healthcheck:
      test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, -q, check_port_connectivity]
      interval: 2s
      retries: 60

configs:
  allow-standby:
    content: |
      echo 'host replication root all trust' >> "$$PGDATA/pg_hba.conf"
