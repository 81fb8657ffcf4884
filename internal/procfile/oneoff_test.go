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
	for name, c := range map[string]struct{ as, argv, after, entries, command string }{
		"the file's defaults": {argv: "rake db:migrate", entries: "run_[] less [db]", command: "rake db:migrate as app with file , limited false"},
		"as an entry":         {as: "web", argv: "sh", entries: "web[] less [cache]", command: "sh as www with web 5000, limited false"},
		"only what is named":  {as: "web", argv: "sh", after: "cache", entries: "cache[]; web[cache] less [db]", command: "sh as www with web 5000, limited false"},
		"none":                {as: "web", argv: "sh", after: "none", entries: "web[] less []", command: "sh as www with web 5000, limited false"},
		"none in any case":    {as: "web", argv: "sh", after: "None", entries: "web[] less []", command: "sh as www with web 5000, limited false"},
		"an entry's command":  {argv: "seed", after: "cache release db", entries: "db[]; release[db]; cache[db release]; seed[db release cache] less []", command: "s && t as app with file , limited true"},
		"release":             {argv: "release", entries: "release[] less [db]", command: "r as app with file , limited true"},
		"a name and more":     {argv: "web -v", after: "db", entries: "db[]; run_[db] less []", command: "web -v as app with file , limited false"},
	} {
		t.Run(name, func(t *testing.T) {
			oneOff, leftOut, err := plan.OneOff(OneOffRequest{As: c.as, Argv: strings.Fields(c.argv), After: strings.Fields(c.after)})
			if err != nil {
				t.Fatal(err)
			}
			expect(t, fmt.Sprint(each(oneOff, func(e *Entry) any { return fmt.Sprint(e.Name, e.After) }), " less ", leftOut), c.entries)
			e := oneOff.Entries[len(oneOff.Entries)-1]
			env := evaluate(oneOff, e, 1)
			expect(t, fmt.Sprintf("%s as %s with %s %s, limited %v", e.Command.Source, e.User, env.Get("WHO"), env.Get("PORT"), e.Timeout != Forever), c.command)
			if e.Kind != Once || e.Count != 1 || !e.Critical || !e.Foreground || e.LogFormat != Inherit || e.TTY || e.Listen != nil {
				t.Errorf("got %+v, want one critical once instance in the foreground, with tend's output and no socket", e)
			}
		})
	}
	expect(t, each(plan, func(e *Entry) any { return *e }), before)
	for want, run := range map[string]OneOffRequest{
		`did you mean "web"?`: {As: "wbe"}, `did you mean "db"?`: {After: []string{"bd"}}, "cannot be after it": {As: "web", After: []string{"web"}},
	} {
		run.Argv = []string{"sh"}
		_, _, err := plan.OneOff(run)
		expectError(t, err, want)
	}
}

func TestOneOffAmongSeveralFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "d/0", "user = all")
	write(t, "d/1", "restart = never\na: a")
	write(t, "d/2", "b: b")
	oneOff, _, err := mustLoad(t, "", Loader{Procfiles: []string{"d"}}).OneOff(OneOffRequest{Argv: []string{"sh"}})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, oneOff.Entries[0].User.String(), "all")
	write(t, "d/2", "user = other\nb: b")
	_, _, err = mustLoad(t, "", Loader{Procfiles: []string{"d"}}).OneOff(OneOffRequest{Argv: []string{"sh"}})
	expectError(t, err, "--as ENTRY")
}
