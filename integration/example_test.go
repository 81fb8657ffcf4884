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

func buildAllInOne(t *testing.T) (name string) { return buildExample(t, "all-in-one") }

// buildExample builds an example on the Debian image, which has its packages already. replacements are pairs of texts in its Dockerfile.
func buildExample(t *testing.T, path string, replacements ...string) (name string) {
	needDocker(t)
	debian, err := findDebianImage()
	if err != nil {
		skipWithout(t, "the image that scripts/debian-image makes")
	}
	buildImage()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("../examples/"+path)); err != nil {
		t.Fatal(err)
	}
	text := string(must(os.ReadFile(folder + "/Dockerfile")))
	text = regexp.MustCompile(`(?s)FROM debian:.*?/var/lib/apt/lists/\*`).ReplaceAllString(text, "FROM "+debian)
	text = strings.NewReplacer(append(replacements, "--from=tend", "--from="+image)...).Replace(text)
	if err := os.WriteFile(folder+"/Dockerfile", []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	name = fmt.Sprintf("%s-example-%08x", image, rand.Uint32())
	expectRun(t, exec.Command("docker", "build", "--network", "none", "-t", name, folder), 0, "")
	t.Cleanup(func() { exec.Command("docker", "rmi", "-f", name).Run() })
	return name
}

func TestDockerAllInOneKeepsEveryRow(t *testing.T) {
	t.Parallel()
	notes, volume := buildAllInOne(t), newVolume(t)
	container := func(flags string, args ...string) *box { return notesOn(t, notes, volume, flags, args...) }
	var rows []string
	addRow := func(b *box, text string) {
		t.Helper()
		b.awaitHealthyContainer()
		expectRun(t, b.inside("curl", "-fsS", "-d", text, "localhost:8000"), 0, `^\d+$`)
		rows = append(rows, text)
	}

	b := container("").start()
	addRow(b, "first boot")
	if plan := expectRun(t, b.inside("/tend", "check", "--json"), 0, `"shell":false`); strings.Contains(plan, `"shell":true`) {
		t.Errorf("a command needs a shell: %s", plan)
	}
	b.dockerStop()
	b.expectOrder("init.1 exited with status 0", "db.1 is ready", "release.1 exited with status 0", "web.1 started", "web.1 exited", "database system is shut down")

	b = container("").start()
	addRow(b, "second boot")
	b.dockerStop()
	b.expectCount(1, "init.1 is skipped")

	const newUser = "-e PUID=4321 -e PGID=8765"
	b = container(newUser).start()
	addRow(b, "it's a new PUID")
	expectRun(t, b.inside("sh", "-c", "find /data ! -user 4321 -o ! -group 8765 | wc -l"), 0, `^0$`)

	b.docker("kill")
	b.expectExit(137)
	again := newFolder(t, "")
	again.container, again.cmd = b.container, exec.Command("docker", "start", "-a", b.container)
	again.cmd.Stdout, again.cmd.Stderr = again.out, again.out
	b = again.start()
	addRow(b, "after a kill")
	b.await("automatic recovery")

	// Run one-off commands, in the container and in another. Neither they nor a whole second
	// container may start a second server.
	expectRun(t, b.inside("/tend", "run", "psql", "-c", "insert into notes (body) values ('docker exec')"), 0, "INSERT 0 1")
	oneOff := container(newUser, "run", "--as", "web", "psql", "-c", "insert into notes (body) values ('docker run')").start()
	oneOff.expectExit(0)
	oneOff.expectCount(0, "db.1 started")
	rows = append(rows, "docker exec", "docker run")
	second := container(newUser).start()
	second.await("failed to get lock")
	second.docker("kill")
	expectRun(t, b.inside("/tend", "trigger", "backup"), 0, "")
	expectRun(t, b.inside("sh", "-c", "pg_restore -f - /data/backups/*.dump"), 0, "docker run")

	// This request sends its body only once the stop has reached the web server.
	request := exec.Command("docker", "exec", "-i", b.container, "curl", "-sSv", "-X", "POST", "-T", "-", "localhost:8000")
	body := must(request.StdinPipe())
	request.Stdout, request.Stderr = b.out, b.out
	if err := request.Start(); err != nil {
		t.Fatal(err)
	}
	go request.Wait()
	b.await("100 Continue")
	b.docker("kill", "-s", "TERM")
	b.await("Handling signal: term")
	fmt.Fprint(body, "in flight")
	body.Close()
	b.expectExit(0)
	rows = append(rows, "in flight")

	b = container(newUser).start()
	addRow(b, "last boot")
	if got, want := expectRun(t, b.inside("curl", "-fsS", "localhost:8000"), 0, ""), strings.Join(rows, "\n")+"\n"; got != want {
		t.Errorf("got the rows\n%swant\n%s", got, want)
	}
	b.dockerStop()
	b.expectCount(0, "recovery")
}

// notesOn returns a box of the all-in-one image on a volume.
func notesOn(t *testing.T, notes, volume, flags string, args ...string) *box {
	b := newFolder(t, "").inImage(notes, strings.Fields(flags), args)
	folderMount := slices.Index(b.cmd.Args, b.dir+":/data")
	b.cmd.Args[folderMount] = volume + ":/data"
	return b
}

func newVolume(t *testing.T) string {
	volume := fmt.Sprintf("tend-test-%016x", rand.Uint64())
	t.Cleanup(func() { exec.Command("docker", "volume", "rm", "-f", volume).Run() })
	return volume
}

func (b *box) awaitHealthyContainer() {
	b.Helper()
	b.eventually("it is healthy", func() bool { return b.inside("/tend", "health").Run() == nil })
}

// query waits until the box is healthy, and runs SQL in it.
func (b *box) query(sql, want string) {
	b.Helper()
	b.awaitHealthyContainer()
	expectRun(b.T, b.inside("/tend", "run", "psql", "-Atc", sql), 0, want)
}

func TestDockerAllInOneKeepsItsFilesFromASecondContainer(t *testing.T) {
	t.Parallel()
	notes, volume := buildAllInOne(t), newVolume(t)
	backups := "-v " + newVolume(t) + ":/data/backups"
	first := notesOn(t, notes, volume, backups+" -e PUID=4321").start()
	first.query("insert into notes (body) values ('kept')", "INSERT")
	expectRun(t, first.inside("/tend", "trigger", "backup"), 0, "")

	second := notesOn(t, notes, volume, "").start()
	second.expectExit(126)
	second.expectCount(1, "chown /data: another running tend .* stop that container first")

	// This one mounts only a folder that PostgreSQL has made since the boot, and that no setting names.
	source := strings.TrimSpace(expectRun(t, exec.Command("docker", "volume", "inspect", "-f", "{{.Mountpoint}}", volume), 0, ""))
	second = notesOn(t, notes, source+"/db/base", "").start()
	second.expectExit(126)
	second.expectCount(1, "chown /data: another running tend .* stop that container first")
	expectRun(t, first.inside("sh", "-c", "find /data ! -user 4321 | wc -l"), 0, `^0$`)
	first.query("checkpoint; select body from notes", "kept")
	first.dockerStop()

	second = notesOn(t, notes, volume, backups).start()
	second.query("select body from notes", "kept")
	expectRun(t, second.inside("/tend", "run", "sh", "-c", "pg_restore -f - /data/backups/*.dump"), 0, "kept")
	second.dockerStop()
}

func TestDockerAllInOneTakesAnOlderVolume(t *testing.T) {
	t.Parallel()
	notes, volume := buildAllInOne(t), newVolume(t)
	const byHand = `chown postgres /data; runuser -u postgres -- sh -ec 'initdb -U app -A trust /data/db
		echo "create table notes as select text \$\$old\$\$ as body" | postgres --single -D /data/db postgres'`
	notesOn(t, notes, volume, "--entrypoint sh", "-ec", byHand).start().expectExit(0)
	b := notesOn(t, notes, volume, "").start()
	b.query("select body from notes", "old")
	b.dockerStop()
	b.expectCount(1, "init.1 is skipped")
}

// Each moment is a line of the log. The volume stays, so that a boot meets what all the earlier ones have left.
func TestDockerAllInOneSurvivesAKillAtEachStepOfItsFirstBoot(t *testing.T) {
	t.Parallel()
	notes, volume := buildAllInOne(t), newVolume(t)
	for _, moment := range []string{"init.1 started", "creating subdirectories", "running bootstrap script", "post-bootstrap", "syncing data", "init.1 (exited|is skipped)", "db.1 started", "release.1 started"} {
		b := notesOn(t, notes, volume, "").start()
		b.await(moment + "|init.1 is skipped(?s:.*)web.1 started")
		b.docker("kill")
		b.expectExit(137)
	}
	b := notesOn(t, notes, volume, "").start()
	b.query("insert into notes (body) values ('whole')", "INSERT")
	b.dockerStop()
}

func TestDockerBaseImageAndOneThatExtendsIt(t *testing.T) {
	t.Parallel()
	base := buildExample(t, "base-image/base")
	shop := buildExample(t, "base-image/shop", "FROM php-base", "FROM "+base)
	boot := func(name, flags, page string) *box {
		b := newFolder(t, "").inImage(name, strings.Fields(flags), nil).start()
		b.awaitHealthyContainer()
		expectRun(t, b.inside("curl", "-fsS", "localhost:8080"), 0, page)
		expectRun(t, b.inside("pgrep", "-u", "root", "-P", "1"), 1, "")
		return b
	}

	b := boot(base, "-e TEND_CONCURRENCY=mail=0 -e QUEUE_WORKERS=3", "^Hello from the base, with a memory limit of 128M")
	b.awaitNth(3, "running queue")
	b.dockerStop()
	b.expectCount(0, "amends|running (seed|mail)")

	b = boot(shop, "", "^Welcome from the shop, with a memory limit of 512M")
	b.await("running mail")
	b.dockerStop()
	b.expectOrder("50-shop:6 amends release", "running seed", "running migrate", "mail.1 started", "web.1 started")
	b.expectCount(5, " amends ")
	b.expectCount(0, "running queue")

	plan := newFolder(t, "").inImage(shop, nil, []string{"check", "--json"}).start()
	plan.expectExit(0)
	plan.expectCount(1, `"name":"cleanup",[^}]*"schedule":"@every 15m"`)
	plan.expectCount(7, `"user":"www-data"`)

	bypass := newFolder(t, "").inImage(shop, nil, []string{"id", "-un"}).start()
	bypass.expectExit(0)
	bypass.expectOrder("the Procfile is not used", "root")
}
