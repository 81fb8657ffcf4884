package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The Procfile that opens docs/setup.md does an entrypoint script's work in
// scratch, beside a PostgreSQL in another container that comes up later.
func TestDockerNeedsNoEntrypointScript(t *testing.T) {
	const password = "a$b ${HOME} \"c\" 'd' #e\n\nf"
	needDocker(t)
	buildImage()
	page := string(must(os.ReadFile("../docs/setup.md")))
	procfile := regexp.MustCompile("(?s)```procfile\n(.*?)```").FindStringSubmatch(page)[1]
	files := newFolder(t, strings.Replace(procfile, "/app --config", "/child app /data /run/app", 1))
	files.write("app.conf.in", "${DB_HOST:-db} $host ${DB_PASSWORD|raw}")
	files.write("password", password+"\n")
	os.Chmod(files.dir+"/password", 0o400)
	files.write("Dockerfile", "FROM "+image+"\nCOPY Procfile /\nCOPY app.conf.in /etc/\n")

	name := fmt.Sprintf("tend-test-%016x", rand.Uint64()) // The image, the network and the volume share it.
	for kind, create := range map[string][]string{
		"image":   {"build", "-t", name, files.dir},
		"network": {"network", "create", "--internal", name},
		"volume":  {"volume", "create", name},
	} {
		expectRun(t, exec.Command("docker", create...), 0, "")
		t.Cleanup(func() { exec.Command("docker", kind, "rm", "-f", name).Run() })
	}
	db := newFolder(t, "db: /usr/lib/postgresql/15/bin/postgres -c config_file=/etc/postgresql/15/main/postgresql.conf -c ssl=off -h 0.0.0.0 -k /tmp\n user = postgres\n dir = /").
		inDebian([]string{"--network", name, "--network-alias", "db"}, nil)
	app := files.sibling().inImage(name, []string{"--network", name, "-v", files.dir + "/password:/run/secrets/db:ro", "-e", "DB_PASSWORD_FILE=/run/secrets/db"}, nil)
	app.cmd.Args[slices.Index(app.cmd.Args, app.dir+":/data")] = name + ":/data"
	app.scratch = true

	app.start().await(`web.* wait.*tcp://`)
	app.run("tend health", 1, "tcp://")
	app.expectCount(0, "web.1 started")
	db.start()
	app.await("listening")
	app.expectOrder(`\| /data 755 1000:1000$`, `\| /run/app 755 1000:1000$`, regexp.QuoteMeta(fmt.Sprintf("| /run/app/app.conf 700 1000:1000 %q", "db $host "+password)))
	app.run("tend health", 0, "healthy")
	app.run("tend run --as web /child show /data/state $DB_PASSWORD", 0, regexp.QuoteMeta(fmt.Sprintf("/data/state 600 1000:1000 \"\"\nDB_PASSWORD=%q", password)))
	app.dockerStop()
	db.dockerStop()
}

// A one-off command in a second container starts no second PostgreSQL on the
// files of the first, and does not take them for its own PUID.
func TestDockerRunLeavesALiveDatabaseAlone(t *testing.T) {
	t.Parallel()
	files := newFolder(t, `env = PATH=/usr/lib/postgresql/15/bin:$PATH
env = PGDATA=/data/pg
env = PGHOST=/data/run
user = ${PUID:-nobody}
mkdir = /data/pg:0700 /data/run
release: initdb --no-sync
  creates = /data/pg/PG_VERSION
db: postgres -k /data/run -h ''
  ready = exec pg_isready -q
web: child signals
  after = db
`)
	os.Chmod(files.dir, 0o755)
	live := files.inDebian([]string{"-e", "PUID=postgres"}, nil).start()
	live.await("listening")
	expectRun(t, live.inside("tend", "run", "psql", "-c", "create table visits as select 42 as n"), 0, "SELECT 1")
	before := must(os.ReadFile(files.dir + "/pg/postmaster.pid"))

	oneOff := files.sibling().inDebian(nil, []string{"run", "--as", "web", "psql", "-U", "postgres", "-tc", "select n from visits"}).start()
	oneOff.expectExit(0)
	oneOff.expectCount(1, `^tend: not starting db; .*--after db$`)
	oneOff.expectCount(1, `mkdir /data/pg: it belongs to uid \d+, and stays so`)
	oneOff.expectCount(1, `^ +42$`)
	oneOff.expectCount(0, `db\.1`)

	if after := must(os.ReadFile(files.dir + "/pg/postmaster.pid")); string(after) != string(before) {
		t.Errorf("postmaster.pid holds %q, want the live server's %q", after, before)
	}
	expectRun(t, live.inside("tend", "run", "psql", "-c", "checkpoint", "-c", "select n from visits"), 0, "42")
	live.dockerStop()
	live.expectCount(0, "PANIC|FATAL: +(could|data)")
}
