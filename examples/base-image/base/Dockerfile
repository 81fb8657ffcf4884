# A base image with nginx and php-fpm, which ../shop extends. From the root of the repository:
#
#   docker build -t tend .
#   docker build -t php-base examples/base-image/base
#   docker run --rm -p 127.0.0.1:8080:8080 php-base
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends nginx-light php-cli php-fpm \
    && rm -rf /var/lib/apt/lists/*
COPY --from=tend /tend /tend
COPY 00-defaults 10-base /etc/Procfile/
COPY nginx.conf.in php-fpm.conf /etc/base/
COPY index.php task.php /app/
# A value that others may change belongs here, where a later ENV and docker run -e both win.
ENV GREETING=Hello
RUN ["/tend", "check", "--strict"]
HEALTHCHECK --interval=10s --start-period=5m CMD ["/tend", "health"]
ENTRYPOINT ["/tend"]
