package control

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tend/internal/exit"
	"tend/internal/phrase"
)

// ErrNotRunning says that this container has no tend to ask.
var ErrNotRunning = errors.New("no tend with a control socket is running here")

// Find returns the tends of this container, with no connection open.
func Find() []*Remote {
	tends := connectToAll()
	for _, t := range tends {
		t.Close()
	}
	return tends
}

// connectToAll finds the running tends of this container by their abstract sockets in /proc/net/unix,
// and connects to each. The result includes those that this user may not use, with connectErr set.
func connectToAll() (tends []*Remote) {
	prefix := socketPrefix()
	// With no /proc none is found, and a tend can be reached only by the path of its socket file.
	sockets, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(sockets)) {
		const listening = " 00010000 " // The flags column has this value for a listening socket.
		if i := strings.Index(line, " "+prefix); i >= 0 && strings.Contains(line[:i], listening) {
			t := &Remote{Address: strings.TrimSpace(line[i:])}
			t.Name = t.Address[strings.LastIndexByte(t.Address, '/')+1:]
			t.connectErr = t.connect()
			if t.foreign {
				t.Close()
			} else if t.conn != nil || t.connectErr == errUntrusted {
				tends = append(tends, t)
			}
		}
	}
	return tends
}

// Choose returns the running tend with the given name. With no name it returns the one that is PID 1,
// or else the only one, or else the one that is named by TEND_NAME or after the current folder. Any
// user can start a tend, so those of this user and root are preferred. If several still fit, Choose
// returns an error.
func Choose(name string) (chosen *Remote, err error) {
	all := connectToAll()
	chosen, err = choose(all, name)
	for _, t := range all {
		if t != chosen {
			t.Close()
		}
	}
	return chosen, err
}

func choose(all []*Remote, name string) (*Remote, error) {
	if len(all) == 0 {
		return nil, ErrNotRunning
	}
	tends := prefer(all, func(t *Remote) bool { return t.Name == name || name == "" })
	if name != "" && tends[0].Name != name {
		return nil, fmt.Errorf("no tend is named %q%s", name, phrase.Hint(name, namesOf(all)))
	}
	tends = prefer(tends, func(t *Remote) bool { return t.connectErr == nil })
	tends = prefer(tends, func(t *Remote) bool { return t.PID == 1 && name == "" })
	tends = prefer(tends, func(t *Remote) bool { return isTrusted(t.uid) })
	folder, _ := os.Getwd() // A folder that is gone names no tend.
	wanted := cmp.Or(name, os.Getenv("TEND_NAME"), filepath.Base(folder))
	tends = prefer(tends, func(t *Remote) bool { return t.Name == wanted })
	switch {
	case len(tends) == 1:
		return tends[0], nil
	case tends[0].Name == wanted:
		return nil, fmt.Errorf("%d tends are named %s; give --socket, as tend list shows it", len(tends), wanted)
	}
	return nil, exit.Usagef("several tends are running (%s); choose one with --name", phrase.List(namesOf(tends)))
}

// prefer returns the tends for which better returns true, or all of them if it is true for none.
func prefer(tends []*Remote, better func(*Remote) bool) []*Remote {
	if some := slices.DeleteFunc(slices.Clone(tends), func(t *Remote) bool { return !better(t) }); len(some) > 0 {
		return some
	}
	return tends
}

func namesOf(tends []*Remote) (names []string) {
	for _, t := range tends {
		names = append(names, t.Name)
	}
	return names
}
