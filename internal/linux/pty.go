package linux

import (
	"cmp"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"tend/internal/raw"
)

// logWindow is wider than the usual 80 columns, because programs such as ps cut
// their lines to fit, and a log has no edge.
var logWindow = unix.Winsize{Row: 40, Col: 120}

// A PTY is a new pseudo-terminal whose output is read as a log. Nobody types on
// it. None of its calls blocks.
type PTY struct {
	Master   int // gives the output, and does not block
	Slave    int // is for the programs
	settings unix.Termios
}

// OpenPTY makes a terminal that passes output on unchanged.
func OpenPTY() (*PTY, error) {
	master, err := raw.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: "/dev/ptmx", Err: err}
	}
	p := &PTY{Master: master}
	if err := p.openSlave(); err != nil {
		raw.Close(master)
		return nil, err
	}
	return p, nil
}

func (p *PTY) openSlave() (err error) {
	var locked, number int32
	if err := cmp.Or(raw.Ioctl(p.Master, unix.TIOCSPTLCK, &locked), raw.Ioctl(p.Master, unix.TIOCGPTN, &number)); err != nil {
		return &os.PathError{Op: "unlock", Path: "/dev/ptmx", Err: err}
	}
	path := "/dev/pts/" + strconv.Itoa(int(number))
	if p.Slave, err = raw.Open(path, unix.O_RDWR|unix.O_NOCTTY); err != nil {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	if err := raw.Ioctl(p.Slave, unix.TCGETS, &p.settings); err != nil {
		raw.Close(p.Slave)
		return &os.PathError{Op: "get the settings of", Path: path, Err: err}
	}
	p.settings.Oflag &^= unix.OPOST
	return nil
}

// Reset sets the modes and the window size, which an earlier program may have changed.
func (p *PTY) Reset() error {
	return cmp.Or(raw.Ioctl(p.Slave, unix.TCSETS, &p.settings), raw.Ioctl(p.Slave, unix.TIOCSWINSZ, &logWindow))
}

// Suspend makes writes to the terminal block, as Ctrl-S does.
func (p *PTY) Suspend() error { return p.flow(unix.TCOOFF) }

// Continue undoes Suspend.
func (p *PTY) Continue() error { return p.flow(unix.TCOON) }

func (p *PTY) flow(action uintptr) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(p.Slave), unix.TCXONC, action); errno != 0 {
		return errno
	}
	return nil
}
