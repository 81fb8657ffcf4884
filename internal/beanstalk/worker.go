package beanstalk

import (
	"context"
	"io"
	"net"
	"time"

	"tend/internal/raw"
)

const (
	// reserveWait is how often an idle worker hears from its server, and
	// serverTimeout how much later than that it takes silence for death.
	reserveWait   = 5 * time.Second
	serverTimeout = 5 * time.Second
)

// A Worker takes one job at a time from its reservation to its verdict. It has
// one connection in its life, so a job's id cannot get from one to another.
type Worker struct {
	Dial     func(context.Context) (net.Conn, error)
	Tubes    []string
	Bodies   *Budget
	Verdicts chan Verdict // one for each job, with room for it

	// These report its progress. A job that Bodies could never hold comes with no body.
	Watching func()
	Reserved func(*Job)
	Settled  func(error)

	*Conn
}

// Work serves until ctx is cancelled or the connection fails. A job that it has
// reported still gets its verdict.
func (w *Worker) Work(ctx context.Context) error {
	socket, err := w.Dial(ctx)
	if err != nil {
		return err
	}
	defer socket.Close()
	w.Conn = New(socket, serverTimeout)
	if err = w.unlessCancelled(ctx, func() error { return w.Watch(w.Tubes) }); err == nil {
		w.Watching()
	}
	for err == nil && ctx.Err() == nil {
		err = w.serve(ctx)
	}
	return err
}

// unlessCancelled does what may wait on the server. Only closing the socket
// ends a reserve, and that frees any job on its way.
func (w *Worker) unlessCancelled(ctx context.Context, do func() error) error {
	keep := context.AfterFunc(ctx, func() { w.conn.Close() })
	if err := do(); keep() {
		return err
	}
	return ctx.Err()
}

// serve sees one job through.
func (w *Worker) serve(ctx context.Context) error {
	body, err := raw.MemoryFile("job")
	if err != nil {
		return err
	}
	var job *Job
	room, received := new(share), false
	defer func() {
		raw.EmptyIfRead(body) // what the job has left in the background may have it as stdin
		raw.Close(body)
		w.Bodies.release(room)
	}()
	err = w.unlessCancelled(ctx, func() (err error) {
		for job == nil && err == nil {
			job, err = w.Reserve(reserveWait, func(size int64) io.Writer {
				if room, received = w.Bodies.request(size); !received {
					return nil
				}
				return bodyFile(body)
			})
		}
		if err != nil || received || job.Size > w.Bodies.Size {
			return err
		}
		if _, err := touchUntil(w.Conn, job, room.granted, ctx.Done()); err != nil {
			return err
		}
		return w.Fetch(job, bodyFile(body))
	})
	if err != nil {
		return err
	}
	raw.Rewind(body)
	job.Body = body
	w.Reserved(job)
	err = w.hold(job)
	if w.Settled(err); err == NotFound || err == Buried {
		return nil
	}
	return err
}

// hold keeps a job reserved until its verdict comes, and then tells the server.
// If the connection fails first it still waits, as the job is left to finish.
func (w *Worker) hold(job *Job) error {
	v, err := touchUntil(w.Conn, job, w.Verdicts, nil)
	if err != nil {
		w.conn.Close()
		<-w.Verdicts
		return err
	}
	return w.Settle(job, v)
}

// touchUntil keeps a job's TTR from running out until a value comes.
func touchUntil[T any](c *Conn, job *Job, awaited <-chan T, cancelled <-chan struct{}) (value T, err error) {
	touch := time.NewTicker(job.TTR / 3)
	defer touch.Stop()
	for {
		select {
		case value = <-awaited:
			return value, nil
		case <-cancelled:
			return value, context.Canceled
		case <-touch.C:
			err := c.Touch(job)
			if _, inStep := err.(Refusal); err != nil && !inStep {
				return value, err
			}
		}
	}
}

// A bodyFile is the descriptor of a file in memory.
type bodyFile int

func (f bodyFile) Write(b []byte) (int, error) { return raw.Write(int(f), b) }
