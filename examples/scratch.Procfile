# Static programs in an image with no shell and no /etc/passwd:
#
#   FROM scratch
#   COPY --from=tend /tend /tend
#   COPY server Procfile /
#   USER 4242
#   HEALTHCHECK CMD ["/tend", "health"]
#   ENTRYPOINT ["/tend"]

web: /server --listen :$PORT --database "${DATABASE_URL:?give it with docker run -e}"
    health = http://127.0.0.1:$PORT/healthz
    critical = true

prune[@0 3 * * *]: /server prune --older-than 30d
    timezone = Europe/Stockholm
