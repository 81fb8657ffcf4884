package supervisor

import (
	"context"
	"io"
	"net"
	"time"

	"tend/internal/beanstalk"
	"tend/internal/procfile"
	"tend/internal/raw"
	"tend/internal/sock"
)

const (
	// reserveWait is how often an idle worker hears from its server, and
	// serverTimeout how much later than that it takes silence for death.
	reserveWait   = 5 * time.Second
	serverTimeout = 5 * time.Second
)

// A link is one connection to beanstalkd, on behalf of one worker. It runs off
// the loop. A new connection is a new link, so a job's id cannot stray from one
// to another.
type link struct {
	worker   *tubeWorker
	spec     *procfile.Entry
	cancel   context.CancelFunc // makes it reserve no more
	verdicts chan verdict       // one for each job, with room for it

	socket net.Conn
	conn   *beanstalk.Conn
}

// work hands the loop one job at a time, until ctx is cancelled or the connection fails.
func (l *link) work(ctx context.Context, s *supervisor) error {
	body, err := raw.MemoryFile("job")
	if err != nil {
		return err
	}
	defer func() { raw.Close(body) }()
	if l.socket, err = sock.Dial(ctx, l.spec.Beanstalkd); err != nil {
		return err
	}
	defer l.socket.Close()
	l.conn = beanstalk.New(l.socket, serverTimeout)
	if err := l.unlessCancelled(ctx, func() error { return l.conn.Watch(l.spec.Tubes) }); err != nil {
		return err
	}
	s.events <- func() { l.worker.connected(s, l) }
	for ctx.Err() == nil {
		if err := l.serve(ctx, s, body); err != nil {
			return err
		}
		raw.Close(body)
		if body, err = raw.MemoryFile("job"); err != nil {
			return err
		}
	}
	return nil
}

// unlessCancelled does what may wait on the server. Only closing the socket
// ends a reserve, and that frees any job on its way.
func (l *link) unlessCancelled(ctx context.Context, do func() error) error {
	keep := context.AfterFunc(ctx, func() { l.socket.Close() })
	if err := do(); keep() {
		return err
	}
	return ctx.Err()
}

// serve takes one job from its reservation to its verdict.
func (l *link) serve(ctx context.Context, s *supervisor, body int) error {
	j, share := &job{body: body}, new(memoryShare)
	defer func() {
		raw.EmptyIfRead(body) // what the job has left in the background may have it as stdin
		s.bodies.release(share)
	}()
	received := false
	err := l.unlessCancelled(ctx, func() (err error) {
		for j.Job == nil && err == nil {
			j.Job, err = l.conn.Reserve(reserveWait, func(size int64) io.Writer {
				s.bodies.release(share) // of a job that was lost on its way
				if share, received = s.bodies.request(size); !received {
					return nil
				}
				return &bodyWriter{fd: body}
			})
		}
		if err != nil || received || j.Size > s.bodies.size {
			return err
		}
		if _, err := touchUntil(l, j.Job, share.granted, ctx.Done()); err != nil {
			return err
		}
		return l.conn.Fetch(j.Job, &bodyWriter{fd: body})
	})
	if err != nil {
		return err
	}
	s.events <- func() { l.worker.reserved(s, l, j) }
	err = l.hold(j.Job)
	s.events <- func() { l.worker.landed(s, l, err) }
	if err == beanstalk.NotFound || err == beanstalk.Buried {
		return nil
	}
	return err
}

// hold keeps a job reserved until its verdict comes, and then tells the server.
// If the connection fails first it still waits, as the job is left to finish.
func (l *link) hold(job *beanstalk.Job) error {
	switch v, err := touchUntil(l, job, l.verdicts, nil); {
	case err != nil:
		l.socket.Close()
		<-l.verdicts
		return err
	case v.action == procfile.Delete:
		return l.conn.Delete(job)
	case v.action == procfile.Release:
		return l.conn.Release(job, v.delay)
	}
	return l.conn.Bury(job)
}

// touchUntil keeps a job's TTR from running out until a value comes.
func touchUntil[T any](l *link, job *beanstalk.Job, awaited <-chan T, cancelled <-chan struct{}) (value T, err error) {
	touch := time.NewTicker(job.TTR / 3)
	defer touch.Stop()
	for {
		select {
		case value = <-awaited:
			return value, nil
		case <-cancelled:
			return value, context.Canceled
		case <-touch.C:
			err := l.conn.Touch(job)
			if _, inStep := err.(beanstalk.Refusal); err != nil && !inStep {
				return value, err
			}
		}
	}
}

// A bodyWriter fills a file in memory, and leaves its offset at the start for the job.
type bodyWriter struct {
	fd   int
	size int
}

func (w *bodyWriter) Write(b []byte) (n int, err error) {
	n, err = raw.WriteAt(w.fd, b, w.size)
	w.size += n
	return n, err
}
