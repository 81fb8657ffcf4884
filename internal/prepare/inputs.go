package prepare

import (
	"slices"

	"golang.org/x/sys/unix"

	"tend/internal/procfile"
)

// Inputs are what a start has read of its env files, secrets and templates.
type Inputs struct{ setup }

// Start prepares a run as that start did, whatever those files hold by now.
func (in *Inputs) Start() (*Launch, error) {
	s := in.setup
	s.files = slices.Clone(s.files)
	for i := range s.files {
		s.files[i].source = new(unix.Stat_t) // its inode may be another file's by now
	}
	if err := s.run(s.makeFolders, s.writeFiles); err != nil {
		return nil, err
	}
	l, err := s.launch(&s.entry.Command)
	if err == nil {
		l.Inputs = in
	}
	return l, err
}

// Command returns the launch of a probe's command beside such a run.
func (in *Inputs) Command(command *procfile.Command) (*Launch, error) { return in.launch(command) }
