package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A verb is a command of the script language.
type verb struct {
	minArgs int
	run     func(s *script, args []string)
}

// verbs are described in testdata/README.md. Another file may add to them in an init function.
var verbs = map[string]verb{
	"needs":    {1, (*script).needs},
	"serial":   {0, func(*script, []string) {}}, // runScript has handled this verb already.
	"limit":    {2, (*script).limit},
	"env":      {1, func(s *script, args []string) { s.env = append(s.env, args...) }},
	"terminal": {0, func(s *script, _ []string) { s.terminal = true }},

	"boot":         {0, func(s *script, args []string) { s.boot(s.namespace(args)) }},
	"boot-scratch": {0, func(s *script, args []string) { s.boot(s.sibling().inScratch(s.dockerArgs(args))) }},
	"boot-debian":  {0, func(s *script, args []string) { s.boot(s.sibling().inDebian(s.dockerArgs(args))) }},
	"stop":         {0, (*script).stopBox},
	"exit":         {1, func(s *script, args []string) { s.expectExit(s.number(args[0])) }},

	"await": {1, (*script).awaitOutput},
	"count": {2, func(s *script, args []string) { s.expectCount(s.number(args[0]), args[1]) }},
	"order": {1, func(s *script, args []string) { s.expectOrder(args...) }},

	"run":    {1, func(s *script, args []string) { s.expectCommand(s.command, args) }},
	"docker": {1, func(s *script, args []string) { s.expectCommand(s.dockerCommand, args) }},
	"until":  {1, (*script).until},
	"spawn":  {1, func(s *script, args []string) { s.spawn(s.command(args)) }},
	"signal": {1, (*script).sendSignal},
	"type":   {1, func(s *script, args []string) { s.keys.WriteString(s.unescape(args[0])) }},
	"hangup": {0, func(s *script, _ []string) { s.keys.Close() }},
	"sleep":  {1, func(s *script, args []string) { time.Sleep(s.duration(args[0])) }},

	"write": {2, func(s *script, args []string) { s.write(args[0], s.unescape(args[1])) }},
	"cp":    {2, (*script).copyFile},
	"rm":    {1, func(s *script, args []string) { s.check(os.Remove(filepath.Join(s.dir, args[0]))) }},
}

func (s *script) needs(args []string) {
	for _, what := range args {
		if what == "root" {
			needRoot(s.T)
		} else {
			need(s.T, what)
		}
	}
}

func (s *script) limit(args []string) {
	switch args[0] {
	case "memory":
		s.memory = s.number(strings.TrimSuffix(args[1], "MiB"))
	case "time":
		s.timeout = s.duration(args[1])
	default:
		s.Fatalf("got %q, want memory or time", args[0])
	}
}

// capped puts argv under the script's cap on memory, unless tend has the race detector, which needs
// more.
func (s *script) capped(argv []string) []string {
	if s.memory == 0 || raced {
		return argv
	}
	return append([]string{"child", "limit", strconv.Itoa(s.memory)}, argv...)
}

// namespace prepares a box for argv in the script's folder.
func (s *script) namespace(argv []string) *box {
	if len(argv) == 0 {
		argv = []string{"tend", "-f", "Procfile"}
	}
	b := s.sibling().inNamespace(s.capped(argv)...)
	b.cmd.Env = append(b.cmd.Env, s.env...)
	return b
}

// dockerArgs splits FLAGS… -- ARGS…, and adds the flags for the script's settings.
func (s *script) dockerArgs(words []string) (flags, args []string) {
	for _, variable := range s.env {
		flags = append(flags, "-e", variable)
	}
	if s.memory != 0 {
		flags = append(flags, fmt.Sprintf("--memory=%dm", s.memory), fmt.Sprintf("--memory-swap=%dm", s.memory))
	}
	if s.terminal {
		flags = append(flags, "-it")
	}
	own, args := cutWords(words, "--")
	return append(flags, own...), args
}

func (s *script) boot(b *box) {
	if s.terminal {
		s.keys = b.onTerminal()
	}
	s.box = b.start()
	s.vars["container"] = b.container
}

func (s *script) stopBox([]string) {
	if s.container != "" {
		s.dockerStop()
	} else {
		s.stop()
	}
}

func (s *script) awaitOutput(args []string) {
	n := 1
	if len(args) > 1 {
		n, args = s.number(args[0]), args[1:]
	}
	re := compile(s.T, args[0])
	s.capture(re, s.awaitGroups(n, re))
}

// command returns argv to run in the box, or if none is running in a namespace of its own.
func (s *script) command(argv []string) *exec.Cmd {
	switch {
	case !s.running():
		return s.namespace(argv).cmd
	case s.container != "":
		return s.inside(argv...)
	}
	cmd := s.inside(s.capped(argv)...)
	cmd.Env = append(os.Environ(), s.env...)
	return cmd
}

func (s *script) dockerCommand(args []string) *exec.Cmd {
	return exec.Command("docker", slices.Concat(args, []string{s.container})...)
}

// try runs ARGV… => STATUS PATTERN…, and returns how the result differs, if it does.
func (s *script) try(command func([]string) *exec.Cmd, words []string) error {
	argv, want := cutWords(words, "=>")
	if len(want) == 0 {
		want = []string{"0"}
	}
	out, status := output(s.T, command(argv), s.timeout)
	if status != s.number(want[0]) {
		return fmt.Errorf("got status %d, want %s; the command printed:\n%.4000s", status, want[0], out)
	}
	for i := 1; i < len(want); i++ {
		wanted, article := true, "a"
		if want[i] == "!" && i+1 < len(want) {
			wanted, article = false, "no"
			i++
		}
		if s.match(want[i], out) != wanted {
			return fmt.Errorf("want %s match of %#q; the command printed:\n%.4000s", article, want[i], out)
		}
	}
	return nil
}

func (s *script) expectCommand(command func([]string) *exec.Cmd, words []string) {
	s.check(s.try(command, words))
}

func (s *script) until(words []string) {
	var err error
	if !s.poll(func() bool { err = s.try(s.command, words); return err == nil }) {
		s.Fatalf("after %v: %v", s.timeout, err)
	}
}

func (s *script) sendSignal(args []string) {
	sig := unix.SignalNum("SIG" + args[0])
	if sig == 0 {
		sig = syscall.Signal(s.number(args[0]))
	}
	number := strconv.Itoa(int(sig))
	switch {
	case len(args) > 1:
		if s.number(args[1]) < 1 {
			s.Fatalf("got %s, want the pid of one process", args[1])
		}
		s.kill(number, args[1])
	case s.container != "":
		s.docker("kill", "-s", number)
	default:
		s.signal(sig)
	}
}

func (s *script) copyFile(args []string) {
	from := args[0]
	if !filepath.IsAbs(from) {
		from = filepath.Join(s.dir, from)
	}
	text, err := os.ReadFile(from)
	s.check(err)
	s.write(args[1], string(text))
}

// match reports whether text matches a pattern, and captures its named groups.
func (s *script) match(pattern, text string) bool {
	re := compile(s.T, pattern)
	groups := re.FindStringSubmatch(text)
	s.capture(re, groups)
	return groups != nil
}

// capture sets a variable for each named group of a match.
func (s *script) capture(re *regexp.Regexp, groups []string) {
	for i, group := range groups {
		if name := re.SubexpNames()[i]; name != "" {
			s.vars[name] = group
		}
	}
}

func (s *script) check(err error) {
	if err != nil {
		s.Fatal(err)
	}
}

func (s *script) number(word string) int {
	n, err := strconv.Atoi(word)
	s.check(err)
	return n
}

func (s *script) duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	s.check(err)
	return d
}

// unescape reads the backslash escapes of a Go string.
func (s *script) unescape(word string) string {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(word, `"`, `\x22`) + `"`)
	s.check(err)
	return text
}

// cutWords splits words around the first separator.
func cutWords(words []string, separator string) (before, after []string) {
	if i := slices.Index(words, separator); i >= 0 {
		return words[:i], words[i+1:]
	}
	return words, nil
}
