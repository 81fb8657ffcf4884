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
	for in := range s.instances {
		if in.entry.Kind == procfile.Daemon && in.want != gone {
			daemons = append(daemons, in)
		}
	}
	slices.SortStableFunc(daemons, func(a, b *instance) int { return a.entry.depth - b.entry.depth })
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

// entryNamed also finds an entry that a reload is stopping, unless another has taken its name.
func (s *supervisor) entryNamed(name string) (found *entry) {
	for _, e := range s.entries {
		if e.Name == name && (found == nil || found.removed) {
			found = e
		}
	}
	return found
}

func beingRemoved(name string) error { return fmt.Errorf("%s is being removed", name) }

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
			if in.isListed() && (whole || in.tag == name) {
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

// startable is namedOrDaemons, without the instances that are ending for good.
func (s *supervisor) startable(names []string) ([]*instance, error) {
	found, err := s.namedOrDaemons(names)
	if found = slices.DeleteFunc(found, func(in *instance) bool { return in.want == gone }); err == nil && len(found) == 0 {
		err = beingRemoved(names[0])
	}
	return found, err
}

// isListed reports whether status shows the instance, and a name finds it.
func (in *instance) isListed() bool { return in.want != gone || in.busy() }
