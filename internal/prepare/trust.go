package prepare

import (
	"tend/internal/account"
	"tend/internal/guard"
)

// refuseUntrustedVariables fails if the entry runs as root, and another entry's user can write
// one of its env files: LD_PRELOAD in that file would make that user root.
func (s *setup) refuseUntrustedVariables() {
	if s.Account.UID() != 0 || len(s.UntrustedFiles) == 0 {
		return
	}
	for _, e := range s.plan.Declared {
		if e.User == nil || e.Name == s.entry.Name {
			continue
		}
		other := newSetup(s.plan, e, 1).Account
		if other.Owner == nil && !e.User.HasVariables() { // A user that does not exist yet can write nothing.
			continue
		}
		for _, file := range s.UntrustedFiles {
			if mayWrite(other, file.Writers, s.plan.Authors) {
				s.Fail("it runs as root, and the user of %s may be able to write %s, and so to run code as root; make that file and its folders root's, or read-only, or leave it to the application: with tend start -e none, or if env-file names it, with env-file = none", e.Name, file.Shown)
				return
			}
		}
	}
}

// mayWrite reports whether an account may be among the writers of a file, and is not among authors, who can
// write the Procfile. Root does not count. An account that could not be found counts as a writer, as a variable
// from that very file may have made the lookup fail.
func mayWrite(a account.Account, writers, authors guard.Writers) bool {
	if a.Owner == nil {
		return true
	}
	if a.Owner.UID == 0 {
		return false
	}
	return writers.Include(a.Owner.UID, a.Credential.Groups) && !authors.Include(a.Owner.UID, a.Credential.Groups)
}
