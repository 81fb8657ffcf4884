FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends gunicorn postgresql-client python3-psycopg2 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=tend /tend /tend
WORKDIR /app
COPY Procfile visits.py ./
RUN ["/tend", "check", "--strict"]
HEALTHCHECK --interval=10s --start-period=5m CMD ["/tend", "health"]
ENTRYPOINT ["/tend"]
