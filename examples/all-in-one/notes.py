"""POST adds a note, and GET lists them. psql stands in for a database driver."""

import subprocess


def query(sql, note=""):
    psql = ["psql", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1", "--set=note=" + note]
    return subprocess.run(psql, input=sql.encode(), stdout=subprocess.PIPE, check=True).stdout


def app(request, respond):
    if request["PATH_INFO"] == "/up":
        page = query("select 'up'")
    elif request["REQUEST_METHOD"] == "POST":
        page = query("insert into notes (body) values (:'note') returning id", request["wsgi.input"].read().decode())
    else:
        page = query("select body from notes order by id")
    respond("200 OK", [("Content-Type", "text/plain; charset=utf-8")])
    return [page]
