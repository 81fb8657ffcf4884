# A web application and its cron job in one container, and PostgreSQL in another.
# It needs the image "tend": see ../../Dockerfile.
#
#   (umask 077 && head -c 24 /dev/urandom | base64 > db_password)
#   docker compose up --build -d
#   curl localhost:8000
#   docker compose exec app /tend status
#   docker compose run --rm app run psql     # with the application's user and variables
#
# It works with docker-compose 1.29. It is not tested with the official postgres image, only with Debian 12's PostgreSQL.

services:
  app:
    build: .
    image: visits
    ports:
      - 127.0.0.1:8000:8000
    environment:
      PGHOST: db
      PGPASSWORD_FILE: /run/secrets/db_password
    secrets:
      - db_password
    read_only: true
    tmpfs:
      - /tmp
    # A few seconds more than the Procfile's stop-timeout. Compose's default is 10 s.
    stop_grace_period: 25s
    # No "init: true" and no "condition: service_healthy": tend is the init, and waits for the database.
    depends_on:
      - db

  db:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/db_password
    secrets:
      - db_password
    volumes:
      - db:/var/lib/postgresql/data

secrets:
  db_password:
    file: ./db_password

volumes:
  db:
