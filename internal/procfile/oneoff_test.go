package procfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestOneOff(t *testing.T) {
	t.Chdir(t.TempDir())
	const text = `user = app
env = WHO=file
timeout = 1m
after = db
db: d
release: r
web[x2]: w
 user = www
 env = WHO=web
 after = cache
 listen = :80
 tty = true
cache: c
 after = db
seed[x0][@daily]: s && t
 after = release cache
run: x
`
	plan := mustLoad(t, text, Loader{})
	before := each(plan, func(e *Entry) any { return *e })
	for name, c := range map[string]struct{ as, argv, entries, command string }{
		"the file's defaults": {"", "rake db:migrate", "db[]; run_[db]", "rake db:migrate as app with file , limited false"},
		"as an entry":         {"web", "sh", "db[]; cache[db]; web[cache]", "sh as www with web 5000, limited false"},
		"an entry's command":  {"", "seed", "db[]; release[db]; cache[db release]; seed[release cache]", "s && t as app with file , limited true"},
		"release":             {"", "release", "db[]; release[db]", "r as app with file , limited true"},
		"a name and more":     {"", "web -v", "db[]; run_[db]", "web -v as app with file , limited false"},
	} {
		t.Run(name, func(t *testing.T) {
			oneOff, err := plan.OneOff(c.as, strings.Fields(c.argv))
			if err != nil {
				t.Fatal(err)
			}
			expect(t, each(oneOff, func(e *Entry) any { return fmt.Sprint(e.Name, e.After) }), c.entries)
			e := oneOff.Entries[len(oneOff.Entries)-1]
			env := oneOff.Environment(e, 1, Hooks{})
			expect(t, fmt.Sprintf("%s as %s with %s %s, limited %v", e.Command.Source, e.User, env.Get("WHO"), env.Get("PORT"), e.Timeout != Forever), c.command)
			expect(t, []any{e.Kind, e.Count, e.Critical, e.Foreground, e.LogFormat, e.TTY, e.Listen}, "[once 1 true true inherit false <nil>]")
		})
	}
	expect(t, each(plan, func(e *Entry) any { return *e }), before)
	_, err := plan.OneOff("wbe", []string{"sh"})
	expectError(t, err, `did you mean "web"?`)
}

func TestOneOffAmongSeveralFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "d/0", "user = all")
	write(t, "d/1", "restart = never\na: a")
	write(t, "d/2", "b: b")
	oneOff, err := mustLoad(t, "", Loader{Procfiles: []string{"d"}}).OneOff("", []string{"sh"})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, oneOff.Entries[0].User, "all")
	write(t, "d/2", "user = other\nb: b")
	_, err = mustLoad(t, "", Loader{Procfiles: []string{"d"}}).OneOff("", []string{"sh"})
	expectError(t, err, "--as ENTRY")
}
