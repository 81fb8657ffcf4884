package linux

import (
	"fmt"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

// logWindow is the window size of a PTY. It is wider than the usual 80 columns, because programs such
// as ps cut their lines to fit, and a log has no limit on width.
var logWindow = unix.Winsize{Row: 40, Col: 120}

// A PTY is a new pseudo-terminal whose output is read as a log. Nobody types on
// it. None of its calls blocks.
type PTY struct {
	Master    int // tend reads the output from Master, without blocking.
	Slave     int // Programs write to Slave.
	slavePath string
	settings  unix.Termios
}

// OpenPTY makes a pseudo-terminal. Call Reset before giving it to a program: that applies the
// settings, under which output is passed on unchanged, with no CR added before a newline.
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
	if err = p.openSlave(); err != nil {
		raw.Close(p.Master)
	}
	return err
}

// openSlave unlocks the slave, saves its settings for Reset, and opens it.
func (p *PTY) openSlave() (err error) {
	var locked, number int32
	if err := raw.Ioctl(p.Master, unix.TIOCSPTLCK, &locked); err != nil {
		return err
	}
	if err := raw.Ioctl(p.Master, unix.TIOCGPTN, &number); err != nil {
		return err
	}
	// On a master, TCGETS returns the settings of its slave.
	if err := raw.Ioctl(p.Master, unix.TCGETS, &p.settings); err != nil {
		return err
	}
	p.slavePath = fmt.Sprint("/dev/pts/", number)
	p.Slave, err = raw.Open(p.slavePath, unix.O_RDWR|unix.O_NOCTTY)
	return err
}

// Reset undoes what an earlier program may have done to the terminal, but does not restart stopped
// output. It ignores errors from the ioctls that gVisor lacks, as no program there can have used
// them.
func (p *PTY) Reset() error {
	// If the slave has been hung up, as login does, open it again.
	if raw.Ioctl(p.Slave, unix.TIOCGWINSZ, new(unix.Winsize)) != nil {
		slave, err := raw.Open(p.slavePath, unix.O_RDWR|unix.O_NOCTTY)
		if err != nil {
			return err
		}
		defer raw.Close(slave)
		unix.Dup3(slave, p.Slave, unix.O_CLOEXEC) // Dup3 fails only for a bad descriptor.
	}
	var discipline int32
	raw.Ioctl(p.Slave, unix.TIOCGETD, &discipline)
	if discipline != 0 { // Setting the line discipline interrupts any read, so do it only if needed.
		raw.Ioctl(p.Slave, unix.TIOCSETD, new(int32))
	}
	raw.IoctlNumber(p.Slave, unix.TIOCNXCL, 0)           // End exclusive mode, in which /dev/stdout could not be opened.
	raw.IoctlNumber(p.Slave, unix.TCFLSH, unix.TCIFLUSH) // Discard any input that a program has faked.
	if err := raw.Ioctl(p.Slave, unix.TCSETS, &p.settings); err != nil {
		return err
	}
	return raw.Ioctl(p.Slave, unix.TIOCSWINSZ, &logWindow)
}

// Suspend makes writes to the terminal block, as Ctrl-S does.
func (p *PTY) Suspend() { raw.IoctlNumber(p.Slave, unix.TCXONC, unix.TCOOFF) }

// Continue undoes Suspend.
func (p *PTY) Continue() { raw.IoctlNumber(p.Slave, unix.TCXONC, unix.TCOON) }
