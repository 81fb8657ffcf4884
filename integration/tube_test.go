package integration

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestExitCodesChooseActions(t *testing.T) {
	t.Parallel()
	s := newServer(t).up()
	untouched := s.put("default", "exit 0")
	b := s.work("exit-codes = database_error:1 user_doesnt_exist:3\nfoo[x2]: sh\n tube = t other\n on-exit = database_error:release user_doesnt_exist:delete")
	for body, facts := range map[string][]string{
		"exit 0": {"NOT_FOUND"}, "exit 3": {"NOT_FOUND"}, "exit 1": {"state: delayed", "pri: 77", "delay: 60"},
		"exit 2": {"state: buried", "pri: 77"}, "kill -9 $$": {"state: buried"},
	} {
		id := s.put("t", body+" # secret", "--priority", "77")
		b.await(`foo.\d job ` + id + ` (exited with status \d|was killed by KILL) after \S+; (deleted|released|buried)`)
		s.expectJob(id, facts...)
	}
	id := s.put("other", "echo $TEND_JOB_ID $TEND_JOB_TUBE $TEND_JOB_TRIES")
	b.await(`\| ` + id + " other 1\n.*job " + id + " ")
	s.expectJob(untouched, "state: ready", "reserves: 0")
	b.expectCount(0, "secret")
	b.expectCount(6, `tend +\|`)
	if in := b.status(); in["foo.1"].Jobs.Deleted+in["foo.2"].Jobs.Deleted != 3 {
		t.Errorf("got %+v, want 3 deleted jobs in all", in)
	}
	b.stop()
}

func TestBodiesArriveWhole(t *testing.T) {
	t.Parallel()
	s := newServer(t).up()
	b := s.work("j: head -c 300000 /dev/zero | tr '\\0' '\\n' | uniq; sha256sum /dev/stdin\ndeaf: true\n tube = deaf")
	large := make([]byte, 9<<20)
	rand.NewChaCha8([32]byte{}).Read(large)
	for _, body := range []string{string(large), "", "\x00\r\n\xff$(x)\r\n"} {
		s.put("t", body)
		b.await(fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
	}
	b.await("deaf.1 job " + s.put("deaf", string(large)) + " .*; deleted")
	tooBig := exec.Command(tend, "put", "--beanstalkd", s.address, "t")
	tooBig.Stdin = bytes.NewReader(make([]byte, 20000001))
	expectRun(t, tooBig, 1, "JOB_TOO_BIG")
}

func TestSilentServerIsLeftAndFoundAgain(t *testing.T) {
	t.Parallel()
	s := newServer(t).up()
	b := s.work("j: true")
	b.await("job " + s.put("t", "") + " ")
	s.process.Process.Signal(syscall.SIGSTOP)
	b.await("no connection .* i/o timeout")
	s.process.Process.Signal(syscall.SIGCONT)
	b.await("job " + s.put("t", "") + " .*; deleted")
}

func TestReloadAndScaleOfTubes(t *testing.T) {
	t.Parallel()
	s := newServer(t).up()
	b := s.work("j: echo old")
	s.put("t", "")
	b.await("deleted")
	threads := b.procNumber("Threads")
	b.run("tend scale j=100", 0, "")
	if now := b.procNumber("Threads"); now > threads+4 {
		t.Errorf("100 idle workers took the threads from %d to %d, want at most 4 more", threads, now)
	}
	b.write("Procfile", strings.Replace(b.read("Procfile"), "old", "new\n tube = moved", 1))
	b.run("tend reload", 0, "")
	left := s.put("t", "")
	s.put("moved", "")
	b.await(`\| new`)
	s.expectJob(left, "reserves: 0")
}

func TestReleaseAnsweredWithBuried(t *testing.T) {
	t.Parallel()
	s := newFolder(t, "")
	l := must(net.Listen("unix", s.dir+"/peer"))
	defer l.Close()
	go func() {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		const stats = "---\ntube: t\npri: 1\nttr: 60\nreserves: 1\n"
		for _, reply := range []string{"WATCHING 2", "WATCHING 1", "RESERVED 9 0\r\n", fmt.Sprintf("OK %d\r\n%s", len(stats), stats), "OUT_OF_MEMORY", "BURIED", "RESERVED 10 9999999999"} {
			bufio.NewReader(conn).ReadString('\n')
			io.WriteString(conn, reply+"\r\n")
		}
	}()
	b := boot(t, "j: false\n tube = t\n on-exit = 1:release\n beanstalkd = unix:"+s.dir+"/peer")
	b.await("(?s)job 9 .* buried, as the server had no memory.*the limit is")
	b.stop()
}

// Tends, their jobs and the server are killed at seeded moments. A job records
// itself last of all, so one that is deleted unrun or half run is missing.
func TestNoJobIsLost(t *testing.T) {
	jobs := scaled(600, 10000)
	s := newServer(t, "-b", ".").up()
	// Jobs are put in step with the failures, a backlog ahead, so that the workers cannot finish
	// them all early.
	const backlog = 100
	put := 0
	putUpTo := func(total int) {
		var puts strings.Builder
		for i := put; i < total; i++ {
			fmt.Fprintf(&puts, "\r\nput 0 0 60 %d\r\n%d", len(strconv.Itoa(i)), i)
		}
		put += strings.Count(s.ask("use t"+puts.String()), "INSERTED")
		if put != total {
			t.Fatalf("got %d jobs put, want %d", put, total)
		}
	}
	procfile := "stop-timeout = 0\nj[x3]: read n; sleep 0.01; echo $n >> " + s.dir + "/done\n on-exit = default:release\n release-delay = 0"
	tends := []*box{s.work(procfile), s.work(procfile), s.work(procfile)}
	r, failures := rand.New(rand.NewPCG(7, 7)), map[string]int{}
	for progress := 0; ; {
		// Each failure waits for some work to have been done since the last.
		var empty bool
		progress += 1 + r.IntN(30)
		putUpTo(min(progress+backlog, jobs))
		s.eventually("more jobs are done", func() bool {
			stats := s.ask("stats")
			empty = strings.Contains(stats, "jobs-ready: 0\n") && strings.Contains(stats, "jobs-reserved: 0\n")
			return empty || strings.Count(s.read("done"), "\n") >= progress
		})
		if empty && put == jobs {
			break
		}
		i, failure := r.IntN(len(tends)), []string{"kill jobs", "kill tend", "kill jobs", "stop tend", "kill tend", "kill server"}[r.IntN(6)]
		failures[failure]++
		switch failure {
		case "kill jobs":
			tends[i].inside("sh", "-c", `test $$ -gt 1 && test "$(cat /proc/1/comm)" = tend && kill -9 $(cat /proc/1/task/*/children)`).Run()
		case "kill server":
			s.crash()
			s.up()
		default:
			tends[i].signal(map[string]syscall.Signal{"kill tend": syscall.SIGKILL, "stop tend": syscall.SIGTERM}[failure])
			select {
			case <-tends[i].exited:
			case <-time.After(3 * time.Second): // The signal came before the process had become tend.
				tends[i].signal(syscall.SIGKILL)
			}
			tends[i] = s.work(procfile)
		}
	}
	done := map[string]bool{}
	for n := range strings.FieldsSeq(s.read("done")) {
		done[n] = true
	}
	if len(done) != jobs || len(failures) != 4 {
		t.Errorf("got %d jobs run to their end through %v, want %d through 4 kinds of failure", len(done), failures, jobs)
	}
	t.Logf("%d runs of %d jobs, through %v", strings.Count(s.read("done"), "\n"), jobs, failures)
}
