// Package beanstalk speaks as much of beanstalkd's protocol as a worker and a
// producer need. It does not know how to connect, or what a job is for.
package beanstalk

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxBody is the largest job that beanstalkd can be told to accept.
	MaxBody = 1 << 30

	maxLine  = 1024 // maxLine is the size of the buffer for a reply's line. The protocol's longest is 224 bytes.
	maxStats = 4096
	maxTries = 3 // A command is sent up to this many times if the server is out of memory.
)

// A Refusal is an error that the server replied with. The connection can still be used after one.
// After any other error it must be closed.
type Refusal string

// These are the refusals that get special handling.
const (
	NotFound Refusal = "NOT_FOUND"
	Buried   Refusal = "BURIED" // The server replies BURIED if it had no memory to queue a job on a put or a release, and buried it instead.
	TooBig   Refusal = "JOB_TOO_BIG"

	outOfMemory  Refusal = "OUT_OF_MEMORY"
	timedOut     Refusal = "TIMED_OUT"
	deadlineSoon Refusal = "DEADLINE_SOON"
)

var refusals = []Refusal{NotFound, Buried, TooBig, outOfMemory, timedOut, deadlineSoon, "INTERNAL_ERROR", "DRAINING"}

func (r Refusal) Error() string { return "the server replied " + string(r) }

// A Conn is one connection to beanstalkd. A job's id is valid only on that connection, as a server
// that has restarted gives the same ids out again.
type Conn struct {
	conn *timedConn
	in   *bufio.Reader
}

// A timedConn gives each read and each write a deadline of its own, so that a large body may take
// any time as long as it keeps moving.
type timedConn struct {
	net.Conn
	timeout time.Duration
	wait    time.Duration // wait is added to the next read's deadline only, as Reserve asks the server to wait this long.
}

func (c *timedConn) Read(b []byte) (int, error) {
	c.SetReadDeadline(time.Now().Add(c.wait + c.timeout))
	c.wait = 0
	n, err := c.Conn.Read(b)
	if err == io.EOF {
		err = errors.New("the server closed the connection")
	}
	return n, err
}

func (c *timedConn) Write(b []byte) (int, error) {
	c.SetWriteDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(b)
}

// A Job is a reserved job, whose body has Size bytes.
type Job struct {
	ID       uint64
	Tube     string
	Priority uint32
	TTR      time.Duration
	Reserves uint64 // Reserves counts the times that the job has been reserved, including this one.
	Size     int64
	Body     int // Body is the descriptor of a file that holds the body. A Worker opens and closes it.
}

// New returns a Conn that speaks beanstalkd's protocol over conn. A command fails if the server is silent for
// longer than timeout while a reply is due.
func New(conn net.Conn, timeout time.Duration) *Conn {
	timed := &timedConn{Conn: conn, timeout: timeout}
	return &Conn{timed, bufio.NewReaderSize(timed, maxLine)}
}

// CheckTube returns an error if the server would not take name as a tube's.
func CheckTube(name string) error {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-+/;.$_()"
	if name == "" || len(name) > 200 || name[0] == '-' || strings.Trim(name, allowed) != "" {
		return errors.New("a tube's name is 1 to 200 letters, digits and -+/;.$_(), and does not start with -")
	}
	return nil
}

// Watch makes tubes the only ones that Reserve takes from.
func (c *Conn) Watch(tubes []string) error {
	for _, tube := range tubes {
		if _, err := c.ask("watch "+tube, "WATCHING"); err != nil {
			return err
		}
	}
	if slices.Contains(tubes, "default") {
		return nil
	}
	_, err := c.ask("ignore default", "WATCHING") // The ignore comes last, as the only watched tube cannot be ignored.
	return err
}

// Reserve takes a job, or returns nil if none came within wait. It calls open with the size of the job's body, and copies the
// body to the writer that open returns. If open returns nil, the body is discarded, and Fetch can get it later. open must not
// block, as the job's TTR is running, and Touch cannot be used until the body has been read.
func (c *Conn) Reserve(wait time.Duration, open func(size int64) io.Writer) (*Job, error) {
	c.conn.wait = wait
	reply, err := c.ask(fmt.Sprint("reserve-with-timeout ", seconds(wait)), "RESERVED")
	if err == timedOut || err == deadlineSoon {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	id, size, _ := strings.Cut(reply, " ")
	job := new(Job)
	if job.ID, err = strconv.ParseUint(id, 10, 64); err != nil {
		return nil, unexpected(reply)
	}
	if job.Size, err = parseSize(size, MaxBody); err != nil {
		return nil, err
	}
	body := open(job.Size)
	if body == nil {
		body = io.Discard
	}
	if err := c.readChunk(body, job.Size); err != nil {
		return nil, err
	}
	return job, c.describe(job)
}

// Fetch asks the server for a reserved job's body again, and copies it to body. It is for a body that Reserve has discarded.
func (c *Conn) Fetch(job *Job, body io.Writer) error {
	reply, err := c.ask(fmt.Sprint("peek ", job.ID), "FOUND")
	if err != nil {
		return err
	}
	if want := fmt.Sprintf("%d %d", job.ID, job.Size); reply != want {
		return unexpected(reply)
	}
	return c.readChunk(body, job.Size)
}

// stats asks for statistics, and returns a function that looks up one of them.
func (c *Conn) stats(command string) (stat func(key string) string, err error) {
	reply, err := c.ask(command, "OK")
	if err != nil {
		return nil, err
	}
	size, err := parseSize(reply, maxStats)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	err = c.readChunk(&text, size)
	return func(key string) string {
		_, rest, _ := strings.Cut(text.String(), "\n"+key+": ")
		value, _, _ := strings.Cut(rest, "\n")
		return strings.Trim(value, `"`) // beanstalkd quotes the tube's name from version 1.13 on.
	}, err
}

// describe fills in the fields of job that the reply to a reserve leaves out.
func (c *Conn) describe(job *Job) error {
	stat, err := c.stats(fmt.Sprint("stats-job ", job.ID))
	if err != nil {
		return err
	}
	priority, err1 := strconv.ParseUint(stat("pri"), 10, 32)
	ttr, err2 := strconv.ParseUint(stat("ttr"), 10, 32)
	reserves, err3 := strconv.ParseUint(stat("reserves"), 10, 64)
	if errors.Join(err1, err2, err3, CheckTube(stat("tube"))) != nil {
		return errors.New("the server's stats for a job lack its tube, pri, ttr or reserves")
	}
	job.Tube = stat("tube")
	job.Priority = uint32(priority)
	job.Reserves = reserves
	job.TTR = time.Duration(max(ttr, 1)) * time.Second
	return nil
}

// Touch restarts the job's TTR, the time to run after which the server takes the job back.
func (c *Conn) Touch(job *Job) error {
	_, err := c.ask(fmt.Sprint("touch ", job.ID), "TOUCHED")
	return err
}

// An Action is what the server is told to do with a job. Each is a command of the protocol.
type Action string

const (
	Delete  Action = "delete"
	Release Action = "release"
	Bury    Action = "bury" // A buried job is set aside until it is kicked.
)

// Done returns "deleted", "released" or "buried". In upper case, that word is the server's reply to the action.
func (a Action) Done() string {
	return map[Action]string{Delete: "deleted", Release: "released", Bury: "buried"}[a]
}

// A Verdict says what the server is to do with a job that has been run. Delay is how long a released job waits until it is
// ready again, and the other actions ignore it.
type Verdict struct {
	Action Action
	Delay  time.Duration
}

// Settle ends a job's reservation: it has the server delete, release or bury the job, as the verdict says.
// A job that is not deleted keeps its priority.
func (c *Conn) Settle(job *Job, v Verdict) error {
	command := fmt.Sprint(v.Action, " ", job.ID)
	if v.Action != Delete {
		command += fmt.Sprint(" ", job.Priority)
	}
	if v.Action == Release {
		command += fmt.Sprint(" ", seconds(v.Delay))
	}
	_, err := c.ask(command, strings.ToUpper(v.Action.Done()))
	return err
}

// Put adds a job to tube and returns its id. It streams the body, and never has all of it in memory.
func (c *Conn) Put(tube string, body *io.SectionReader, priority uint32, delay, ttr time.Duration) (id string, err error) {
	if _, err := c.ask("use "+tube, "USING"); err != nil {
		return "", err
	}
	return c.exchange(fmt.Sprint("put ", priority, seconds(delay), seconds(ttr), body.Size()), body, "INSERTED")
}

// Kick makes a tube's buried jobs ready again, the oldest first, and returns how many. It kicks no more than
// most, and no more than are buried when it begins. It kicks each job by its id, as the server's kick command
// would take delayed jobs if none were buried.
func (c *Conn) Kick(tube string, most uint64) (kicked uint64, err error) {
	if _, err := c.ask("use "+tube, "USING"); err != nil {
		return 0, err
	}
	stat, err := c.stats("stats-tube " + tube)
	if err != nil {
		return 0, err
	}
	buried, err := strconv.ParseUint(stat("current-jobs-buried"), 10, 64)
	for tries := min(most, buried); tries > 0 && (err == nil || err == NotFound); tries-- {
		if err = c.kickOldest(); err == nil {
			kicked++
		}
	}
	if err == NotFound { // NotFound is no failure: it means that another client has kicked or deleted the job first.
		err = nil
	}
	return kicked, err
}

func (c *Conn) kickOldest() error {
	reply, err := c.ask("peek-buried", "FOUND")
	if err != nil {
		return err
	}
	id, announced, _ := strings.Cut(reply, " ")
	size, err := parseSize(announced, MaxBody)
	if err == nil {
		err = c.readChunk(io.Discard, size)
	}
	if err == nil {
		_, err = c.ask("kick-job "+id, "KICKED")
	}
	return err
}

// ask is exchange for a command that has no body.
func (c *Conn) ask(command, want string) (string, error) { return c.exchange(command, nil, want) }

// send sends a command, and its body unless that is nil. If the body cannot all be
// read, the command is left unfinished, so the server makes no job from part of a body.
func (c *Conn) send(command string, body *io.SectionReader) error {
	if _, err := io.WriteString(c.conn, command+"\r\n"); err != nil || body == nil {
		return err
	}
	body.Seek(0, io.SeekStart) // A seek to the start cannot fail.
	if _, err := io.CopyN(c.conn, body, body.Size()); err != nil {
		return fmt.Errorf("cannot send all of the body: %w", err)
	}
	_, err := io.WriteString(c.conn, "\r\n")
	return err
}

// exchange sends a command, with its body unless that is nil, and reads the reply's line. If the line's first word is want, it
// returns the rest of the line. A known error of the server's is returned as a Refusal. After OUT_OF_MEMORY it sends the
// command again, up to maxTries times in all.
func (c *Conn) exchange(command string, body *io.SectionReader, want string) (string, error) {
	for try := 1; ; try++ {
		if err := c.send(command, body); err != nil {
			return "", err
		}
		line, err := c.in.ReadSlice('\n')
		if err == bufio.ErrBufferFull {
			return "", unexpected(string(line))
		} else if err != nil {
			return "", err
		}
		word, rest, _ := strings.Cut(strings.TrimRight(string(line), "\r\n"), " ")
		refusal := Refusal(word)
		switch {
		case word == want:
			return rest, nil
		case refusal == outOfMemory && try < maxTries:
			time.Sleep(time.Duration(try) * 50 * time.Millisecond)
		case slices.Contains(refusals, refusal):
			return rest, refusal
		default:
			return "", unexpected(word)
		}
	}
}

func parseSize(announced string, limit int64) (int64, error) {
	size, err := strconv.ParseInt(announced, 10, 64)
	if err != nil || size < 0 || size > limit {
		return 0, fmt.Errorf("the server announced %.20q bytes, and the limit is %d", announced, limit)
	}
	return size, nil
}

// readChunk copies to w the size bytes of data that follow a reply's line, and reads the CRLF that ends them.
func (c *Conn) readChunk(w io.Writer, size int64) error {
	if _, err := io.CopyN(w, c.in, size); err != nil {
		return err
	}
	end := make([]byte, 2)
	if _, err := io.ReadFull(c.in, end); err != nil || string(end) == "\r\n" {
		return err
	}
	return errors.New("the server sent more data than it announced")
}

func unexpected(reply string) error {
	return fmt.Errorf("unexpected reply %.32q; is this beanstalkd?", reply)
}

// seconds returns d in whole seconds. It rounds up, so that a short delay does not become none.
func seconds(d time.Duration) uint32 {
	whole := int64(d / time.Second)
	if d%time.Second > 0 {
		whole++
	}
	return uint32(min(whole, math.MaxUint32))
}
