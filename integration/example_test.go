package integration

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// buildAllInOne builds the example on the Debian image, which has its packages already.
func buildAllInOne(t *testing.T) (name string) {
	needDocker(t)
	debian, err := findDebianImage()
	if err != nil {
		skipWithout(t, "the image that scripts/debian-image makes")
	}
	buildImage()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("../examples/all-in-one")); err != nil {
		t.Fatal(err)
	}
	text := string(must(os.ReadFile(folder + "/Dockerfile")))
	text = regexp.MustCompile(`(?s)FROM debian:.*?/var/lib/apt/lists/\*`).ReplaceAllString(text, "FROM "+debian)
	if err := os.WriteFile(folder+"/Dockerfile", []byte(strings.Replace(text, "--from=tend", "--from="+image, 1)), 0o644); err != nil {
		t.Fatal(err)
	}
	name = image + "-notes"
	expectRun(t, exec.Command("docker", "build", "--network", "none", "-t", name, folder), 0, "")
	t.Cleanup(func() { exec.Command("docker", "rmi", "-f", name).Run() })
	return name
}

func TestDockerAllInOneKeepsEveryRow(t *testing.T) {
	t.Parallel()
	notes, volume := buildAllInOne(t), fmt.Sprint("tend-test-notes-", os.Getpid())
	t.Cleanup(func() { exec.Command("docker", "volume", "rm", "-f", volume).Run() })
	container := func(flags string, args ...string) *box {
		b := newFolder(t, "").inImage(notes, strings.Fields(flags), args)
		b.cmd.Args[5] = volume + ":/data" // in place of the box's folder
		return b
	}
	inside := func(b *box, argv ...string) *exec.Cmd {
		return exec.Command("docker", append([]string{"exec", b.container}, argv...)...)
	}
	var rows []string
	addRow := func(b *box, text string) {
		t.Helper()
		b.eventually("it is healthy", func() bool { return inside(b, "/tend", "health").Run() == nil })
		expectRun(t, inside(b, "curl", "-fsS", "-d", text, "localhost:8000"), 0, `^\d+$`)
		rows = append(rows, text)
	}

	b := container("").start()
	addRow(b, "first boot")
	if plan := expectRun(t, inside(b, "/tend", "check", "--json"), 0, `"shell":false`); strings.Contains(plan, `"shell":true`) {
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
	expectRun(t, inside(b, "sh", "-c", "find /data ! -user 4321 -o ! -group 8765 | wc -l"), 0, `^0$`)

	b.docker("kill")
	b.expectExit(137)
	again := newFolder(t, "")
	again.container, again.cmd = b.container, exec.Command("docker", "start", "-a", b.container)
	again.cmd.Stdout, again.cmd.Stderr = again.out, again.out
	b = again.start()
	addRow(b, "after a kill")
	b.await("automatic recovery")

	// One-off commands, in the container and in another. Neither that nor a whole second container starts a server.
	expectRun(t, inside(b, "/tend", "run", "psql", "-c", "insert into notes (body) values ('docker exec')"), 0, "INSERT 0 1")
	oneOff := container(newUser, "run", "--as", "web", "psql", "-c", "insert into notes (body) values ('docker run')").start()
	oneOff.expectExit(0)
	oneOff.expectCount(0, "db.1 started")
	rows = append(rows, "docker exec", "docker run")
	second := container(newUser).start()
	second.await("failed to get lock")
	second.docker("kill")
	expectRun(t, inside(b, "/tend", "trigger", "backup"), 0, "")
	expectRun(t, inside(b, "sh", "-c", "pg_restore -f - /data/backups/*.dump"), 0, "docker run")

	// A request whose body is sent only once the stop has reached the web server.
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
	if got, want := expectRun(t, inside(b, "curl", "-fsS", "localhost:8000"), 0, ""), strings.Join(rows, "\n")+"\n"; got != want {
		t.Errorf("got the rows\n%swant\n%s", got, want)
	}
	b.dockerStop()
	b.expectCount(0, "recovery")
}
