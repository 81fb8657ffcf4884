package beanstalk

import (
	"context"
	"io"
	"net"
	"time"

	"tend/internal/raw"
)

const (
	// reserveWait is the timeout of each reserve, so an idle worker hears from its server this
	// often. If a reply is serverTimeout late, the worker takes the server for dead.
	reserveWait   = 5 * time.Second
	serverTimeout = 5 * time.Second
)

// A Worker takes one job at a time from its reservation to its verdict. It has only one connection
// in its life, as a job's id is valid only on the connection that reserved it.
type Worker struct {
	Dial     func(context.Context) (net.Conn, error)
	Tubes    []string
	Bodies   *Budget
	Verdicts chan Verdict // The caller sends one verdict for each job. The channel is buffered, so that never blocks.

	// The worker calls these to report its progress. A job that is too large for Bodies comes with
	// no body.
	Watching func()
	Reserved func(*Job)
	Settled  func(error)

	*Conn
}

// Work serves until ctx is cancelled or the connection fails. If a job has been passed to Reserved,
// Work first waits for its verdict.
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

// unlessCancelled calls do, and closes the connection if ctx ends first. Only a close can interrupt
// a reserve, and it makes the server release any job that is on its way.
func (w *Worker) unlessCancelled(ctx context.Context, do func() error) error {
	cancelClose := context.AfterFunc(ctx, func() { w.conn.Close() })
	err := do()
	if !cancelClose() {
		return ctx.Err()
	}
	return err
}

// serve reserves one job, reports it, and settles it by its verdict.
func (w *Worker) serve(ctx context.Context) error {
	body, err := raw.MemoryFile("job")
	if err != nil {
		return err
	}
	var job *Job
	room, received := new(share), false
	defer func() {
		// A process that the job left behind may have the file as its stdin, which would keep the
		// memory in use.
		raw.EmptyIfRead(body)
		raw.Close(body)
		w.Bodies.release(room)
	}()
	err = w.unlessCancelled(ctx, func() (err error) {
		for job == nil && err == nil {
			job, err = w.Reserve(reserveWait, func(size int64) io.Writer {
				room, received = w.Bodies.request(size)
				if !received {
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
	w.Settled(err)
	if err == NotFound || err == Buried {
		return nil
	}
	return err
}

// hold keeps a job reserved until its verdict comes, and then tells the server.
// If the connection fails first, hold still waits for the verdict, as the job's process is left to
// finish.
func (w *Worker) hold(job *Job) error {
	v, err := touchUntil(w.Conn, job, w.Verdicts, nil)
	if err != nil {
		w.conn.Close()
		<-w.Verdicts
		return err
	}
	return w.Settle(job, v)
}

// touchUntil keeps a job's TTR from running out until a value comes from awaited.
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
			if _, refused := err.(Refusal); err != nil && !refused {
				return value, err
			}
		}
	}
}

// A bodyFile is the descriptor of a file in memory.
type bodyFile int

func (f bodyFile) Write(b []byte) (int, error) { return raw.Write(int(f), b) }
