package linux

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

// logWindow is wider than the usual 80 columns, because programs such as ps cut
// their lines to fit, and a log has no edge.
var logWindow = unix.Winsize{Row: 40, Col: 120}

// A PTY is a new pseudo-terminal whose output is read as a log. Nobody types on
// it. None of its calls blocks.
type PTY struct {
	Master   int    // gives the output, and does not block
	Slave    int    // is for the programs
	path     string // of the slave
	settings unix.Termios
}

// OpenPTY makes a terminal that passes output on unchanged.
func OpenPTY() (*PTY, error) {
	p := new(PTY)
	if err := p.open(); err != nil {
		return nil, fmt.Errorf("cannot make a terminal with /dev/ptmx and /dev/pts: %w", err)
	}
	p.settings.Oflag &^= unix.OPOST
	return p, nil
}

func (p *PTY) open() (err error) {
	if p.Master, err = raw.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK); err != nil {
		return err
	}
	var locked, number int32
	// A master answers for the modes of its slave.
	err = cmp.Or(raw.Ioctl(p.Master, unix.TIOCSPTLCK, &locked), raw.Ioctl(p.Master, unix.TIOCGPTN, &number), raw.Ioctl(p.Master, unix.TCGETS, &p.settings))
	if err == nil {
		p.path = fmt.Sprint("/dev/pts/", number)
		p.Slave, err = raw.Open(p.path, unix.O_RDWR|unix.O_NOCTTY)
	}
	if err != nil {
		raw.Close(p.Master)
	}
	return err
}

// Reset undoes what an earlier program may have done to the terminal, apart from
// its flow. gVisor lacks the calls whose errors are dropped, for programs too.
func (p *PTY) Reset() error {
	if raw.Ioctl(p.Slave, unix.TIOCGWINSZ, new(unix.Winsize)) != nil { // it has been hung up, as by login
		slave, err := raw.Open(p.path, unix.O_RDWR|unix.O_NOCTTY)
		if err != nil {
			return err
		}
		defer raw.Close(slave)
		unix.Dup3(slave, p.Slave, unix.O_CLOEXEC) // fails only for a bad descriptor
	}
	var discipline int32
	if raw.Ioctl(p.Slave, unix.TIOCGETD, &discipline); discipline != 0 { // to set it would interrupt any read
		raw.Ioctl(p.Slave, unix.TIOCSETD, new(int32))
	}
	raw.IoctlNumber(p.Slave, unix.TIOCNXCL, 0)           // or /dev/stdout could not be opened
	raw.IoctlNumber(p.Slave, unix.TCFLSH, unix.TCIFLUSH) // input that a program has faked
	return cmp.Or(raw.Ioctl(p.Slave, unix.TCSETS, &p.settings), raw.Ioctl(p.Slave, unix.TIOCSWINSZ, &logWindow))
}

// Suspend makes writes to the terminal block, as Ctrl-S does.
func (p *PTY) Suspend() { raw.IoctlNumber(p.Slave, unix.TCXONC, unix.TCOOFF) }

// Continue undoes Suspend.
func (p *PTY) Continue() { raw.IoctlNumber(p.Slave, unix.TCXONC, unix.TCOON) }
