package integration

import (
	"os/exec"
	"slices"
)

func init() { verbs["exec-it"] = verb{1, (*script).execOnTerminal} }

// execOnTerminal starts docker exec -it on a new terminal. The script's "type" command then writes
// to that terminal.
func (s *script) execOnTerminal(argv []string) {
	guest := s.sibling()
	guest.out = s.out
	guest.cmd = exec.Command("docker", slices.Concat([]string{"exec", "-it", s.container}, argv)...)
	guest.cmd.SysProcAttr = new(*s.cmd.SysProcAttr)
	s.keys = guest.onTerminal()
	s.check(guest.cmd.Start())
	s.Cleanup(func() {
		guest.cmd.Process.Kill()
		guest.cmd.Wait()
	})
}
