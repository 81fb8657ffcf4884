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

// A Worker reserves jobs one at a time, passes each to its caller, and keeps the job reserved until the caller sends a verdict.
// It never reconnects, as a job's id is valid only on the connection that reserved it.
type Worker struct {
	Dial     func(context.Context) (net.Conn, error)
	Tubes    []string
	Bodies   *Budget
	Verdicts chan Verdict // The caller sends one verdict for each job. It must give the channel a buffer, so that its send never blocks.

	// The worker calls these functions to report its progress: Watching once it watches its tubes, Reserved for
	// each job, and Settled with the result of sending that job's verdict. A job whose Size is above that of
	// Bodies is passed to Reserved with an empty body.
	Watching func()
	Reserved func(*Job)
	Settled  func(error)

	*Conn
}

// Work connects to the server, and takes jobs until ctx is cancelled or the connection fails. If a job has been passed to
// Reserved, Work waits for its verdict before it returns.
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
		// The body's file is emptied before it is closed, if the job has read it all. A process that the job left behind may still have
		// the file as its stdin, which would otherwise keep the memory in use.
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

// touchUntil waits for a value from awaited, and returns it. Meanwhile it touches the job at every third of its
// TTR, so that the server does not take the job back. It fails if cancelled is closed or the connection fails,
// and ignores a touch that the server refuses.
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
