package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tend/internal/exit"
	"tend/internal/phrase"
	"tend/internal/procfile"
)

// instances yields every instance but the logger, in file order.
func (s *supervisor) instances(yield func(*instance) bool) {
	for _, e := range s.entries {
		for _, in := range e.instances {
			if !yield(in) {
				return
			}
		}
	}
}

// instancesAndLogger returns every instance, the logger last.
func (s *supervisor) instancesAndLogger() []*instance {
	all := slices.Collect(s.instances)
	if s.logger != nil {
		all = append(all, s.logger.instances...)
	}
	return all
}

// daemons returns the instances of every daemon, each behind what it is after.
func (s *supervisor) daemons() (daemons []*instance) {
	seen := map[*entry]bool{}
	var visit func(*entry)
	visit = func(e *entry) {
		if seen[e] {
			return
		}
		seen[e] = true
		for _, before := range e.after {
			visit(before)
		}
		for _, in := range e.instances {
			if e.Kind == procfile.Daemon && in.want != gone {
				daemons = append(daemons, in)
			}
		}
	}
	for _, e := range s.entries {
		visit(e)
	}
	return daemons
}

// findEntry returns an error with a hint if no entry has the name.
func (s *supervisor) findEntry(name string) (*entry, error) {
	if e := s.entryNamed(name); e != nil {
		return e, nil
	}
	var names []string
	for _, e := range s.entries {
		names = append(names, e.Name)
	}
	return nil, exit.Usagef("no entry is named %.70q%s", name, phrase.Hint(name, names))
}

func (s *supervisor) entryNamed(name string) *entry {
	if i := slices.IndexFunc(s.entries, func(e *entry) bool { return e.Name == name && !e.removed }); i >= 0 {
		return s.entries[i]
	}
	return nil
}

// findInstances takes the names of entries, and of instances such as web.2.
func (s *supervisor) findInstances(names []string) (found []*instance, err error) {
	seen := map[*instance]bool{}
	for _, name := range names {
		e, whole := s.entryNamed(name), true
		if e == nil {
			e, whole = s.entryNamed(name[:max(strings.LastIndexByte(name, '.'), 0)]), false
		}
		if e == nil {
			_, err := s.findEntry(name)
			return nil, err
		}
		matched := whole
		for _, in := range e.instances {
			if in.want != gone && (whole || in.tag == name) {
				if matched = true; !seen[in] {
					seen[in], found = true, append(found, in)
				}
			}
		}
		if !matched {
			return nil, exit.Usagef("%s has no instance %.70s", e.Name, name)
		}
	}
	return found, nil
}

// namedOrDaemons takes no names for every daemon.
func (s *supervisor) namedOrDaemons(names []string) ([]*instance, error) {
	found, err := s.findInstances(names)
	switch {
	case len(names) == 0:
		found = s.daemons()
		if len(found) == 0 {
			err = errors.New("there is no daemon; name an entry")
		}
	case err == nil && len(found) == 0:
		err = fmt.Errorf("%s has no instances; use tend scale %[1]s=1", names[0])
	}
	return found, err
}
