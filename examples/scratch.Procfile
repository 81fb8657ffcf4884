# A static program in an image with no shell and no /etc/passwd:
#
#   FROM scratch
#   COPY --from=tend /tend /tend
#   COPY server server.conf.in Procfile /
#   HEALTHCHECK --start-period=5m CMD ["/tend", "health"]
#   ENTRYPOINT ["/tend"]
#
# /server stands for your own program. In server.conf.in, write the password with a filter
# that fits the format, such as "${DB_PASSWORD|json}", so that any password works.

user = ${PUID:-1000}:${PGID:-1000}
secret = DB_PASSWORD
mkdir = /run/server /data
template = /server.conf.in /run/server/server.conf
after = tcp://${DB_HOST:-db}:5432

web: /server --config /run/server/server.conf --listen :$PORT
    health = http://127.0.0.1:$PORT/healthz
    critical = true

prune[@0 3 * * *]: /server --config /run/server/server.conf prune
    timezone = Europe/Stockholm
