# Notes, with their database, in one image. From the root of the repository:
#
#   docker build -t tend .
#   docker build -t notes examples/all-in-one
#   docker run -d --name notes -v notes:/data -p 127.0.0.1:8000:8000 notes
#   until docker exec notes /tend health; do sleep 1; done
#   curl -d 'buy milk' localhost:8000
#   docker exec -it notes /tend run psql
#   docker exec notes /tend trigger backup
#   docker exec notes /tend run pg_restore --clean -d postgres /data/backups/Friday.dump
#
# While no container runs on the volume:
#
#   docker run --rm -it -v notes:/data notes run --after init,db psql
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends gunicorn postgresql \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/usr/lib/postgresql/15/bin:$PATH
COPY --from=tend /tend /tend
WORKDIR /app
COPY Procfile notes.py schema.sql init-db backup ./
RUN ["/tend", "check", "--strict"]
VOLUME /data
HEALTHCHECK --interval=10s --start-period=5m CMD ["/tend", "health"]
ENTRYPOINT ["/tend"]
