package procfile

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// loadFiles loads a folder of Procfiles, which are named 1, 2 and so on.
func loadFiles(t *testing.T, l Loader, texts ...string) (*Plan, error) {
	t.Chdir(t.TempDir())
	os.Mkdir("d", 0o755)
	for i, text := range texts {
		write(t, fmt.Sprint("d/", i+1), text)
	}
	l.Procfiles = []string{"d"}
	return l.Load()
}

func describeAmended(e *Entry) any {
	var probes []string
	for _, p := range e.AfterProbes {
		probes = append(probes, p.Shown)
	}
	var user string
	if e.User != nil {
		user = e.User.String()
	}
	return strings.Join(strings.Fields(fmt.Sprint(summary(e), " ", user, " ", e.After, probes)), " ")
}

func TestALaterFileAmendsAnEntry(t *testing.T) {
	for _, c := range []struct {
		name  string
		files []string
		want  string
	}{
		{"a count", []string{"a[x2]: one\nb: two", "a[x0]:"}, "a daemon x0 : one [] []; b daemon x1 : two [] []"},
		{"a command", []string{"a[x2]: one\n user = app\nb: two", "c: three\na: new # comment"}, "a daemon x2 : new app [] []; b daemon x1 : two [] []; c daemon x1 : three [] []"},
		{"a schedule", []string{"a[x2][@daily]: one", "a[@hourly]: # comment"}, "a cron x2 @hourly: one [] []"},
		{"a kind, with settings that no longer fit", []string{"a: one\n restart = never", "a[@hourly]:"}, "a cron x1 @hourly: one [] []"},
		{"by its defaults", []string{"user = base\na: one\n user = own\nb: two", "user = mine\nrestart = never\nport = 80\na[@daily]:"}, "a cron x1 @daily: one mine [] []; b daemon x1 : two base [] []"},
		{"with its own over its defaults", []string{"a: one", "user = mine\na:\n user = own"}, "a daemon x1 : one own [] []"},
		{"but not by the defaults that all have", []string{"user = all", "a: one\n user = own", "a[x2]:"}, "a daemon x2 : one own [] []"},
		{"a setting that could not be loaded", []string{"a: one\n listen = $UNSET", "a:\n listen = none"}, "a daemon x1 : one [] []"},
		{"twice", []string{"a: one", "a[x2]:", "a: three"}, "a daemon x2 : three [] []"},
		{"a name that ends like a count", []string{"build-x86[x1]: one\nsphinx2[x1]: two", "build-x86: new\nsphinx2:"}, "build-x86 daemon x1 : new [] []; sphinx2 daemon x1 : two [] []"},
		{"a count with no brackets", []string{"job: one", "jobx3:"}, "job daemon x3 : one [] []"},
		{"after adds to its own", []string{"a: one\n after = b tcp://h:1\nb: two", "c: three\na:\n after = c b file:f"}, "a daemon x1 : one [b c] [tcp://h:1 file:f]; b daemon x1 : two [] []; c daemon x1 : three [] []"},
		{"and to a default", []string{"after = b tcp://h:1\na: one\nb: two", "c: three\na:\n after = c"}, "a daemon x1 : one [c b] [tcp://h:1]; b daemon x1 : two [] []; c daemon x1 : three [] []"},
		{"none clears it", []string{"after = b tcp://h:1\na: one\nb: two", "a:\n after = none"}, "a daemon x1 : one [] []; b daemon x1 : two [] []"},
		{"a step before release", []string{"release: one\nweb: two", "seed: three\n once = true\nrelease:\n after = seed"}, "release once x1 : one [seed] []; web daemon x1 : two [release] []; seed once x1 : three [] []"},
		{"a step before what all wait for", []string{"after = db", "db: one\nweb: two", "seed: three\ndb:\n after = seed"}, "db daemon x1 : one [seed] []; web daemon x1 : two [db] []; seed daemon x1 : three [] []"},
		{"a default after spares what it waits for", []string{"db: one\nweb: two", "after = db\ndb[x2]:\nweb[x2]:"}, "db daemon x2 : one [] []; web daemon x2 : two [db] []"},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan, err := loadFiles(t, Loader{}, c.files...)
			if err != nil {
				t.Fatal(err)
			}
			expect(t, each(plan, describeAmended), c.want)
		})
	}
}

func TestAnAmendmentAddsToLists(t *testing.T) {
	const base = "env = A=1\na: one\n env = B=${A}2\n mkdir = /one"
	for amendment, want := range map[string]struct {
		a, d    string
		folders int
	}{
		"env = C=${B}3\na:\n env = D=${C}4\n mkdir = /two": {a: "1", d: "1234", folders: 2},
		"a:\n env = none\n env = D=4\n mkdir = none":       {a: "", d: "4", folders: 0},
	} {
		plan, err := loadFiles(t, Loader{}, base, amendment)
		if err != nil {
			t.Fatal(err)
		}
		e := plan.Entries[0]
		env := evaluate(plan, e, 1)
		expect(t, env.Get("A"), want.a)
		expect(t, env.Get("D"), want.d)
		expect(t, len(e.Folders), want.folders)
		expectList(t, e.Files, "d/1", "d/2")
	}
}

func TestMistakesInAnAmendment(t *testing.T) {
	for amendment, want := range map[string]string{
		"wroker[x0]:":                            `d/2:1: the command is missing, and no earlier file has an entry wroker to amend; did you mean "worker"?`,
		"worker[x0]:\nworker: new":               "d/2:2: worker is declared at d/2:1 already",
		"new: a\nnew:":                           "d/2:2: new is declared at d/2:1 already",
		"user = root\n# fix: id":                 "d/2:1: the entries of this file are commented out",
		"worker[xmany]:":                         "d/2:1: xmany: not a count",
		"worker[@never]:":                        "d/2:1: schedule:",
		"worker:\n overlap = wait":               "d/2:2: overlap does not apply to worker",
		"worker:\n after = nobody":               `d/2:2: no entry is named "nobody"`,
		"worker:\n after = web":                  "is a cycle",
		"web[x2]:\n# worker:\n    env = DEBUG=1": "d/2:3: this setting stands under the entry that is commented out",
	} {
		_, err := loadFiles(t, Loader{}, "worker: a\nweb: b\n after = worker", amendment)
		expectError(t, err, want)
	}
}

func TestWhatWinsForAnAmendedEntry(t *testing.T) {
	plan, err := loadFiles(t, Loader{Environ: []string{"TEND_USER=given"}}, "a: one\nb: two\nrelease: three", "user = mine\ncritical = true\na[x1]:\nrelease:\nc: four")
	if err != nil {
		t.Fatal(err)
	}
	expect(t, each(plan, func(e *Entry) any { return fmt.Sprint(e.User, " ", e.Critical) }), "mine true; given false; mine false; given true")
	expect(t, plan.Amendments[0], "d/2:3 amends a, and gives it the user at d/2:1")
}

func TestTheDefaultsOfAOneOffCommandBesideAnAmendment(t *testing.T) {
	for later, want := range map[string]string{
		"web[x0]:":                 "app",
		"user = app\nweb:\nnew: b": "app",
		"new: b":                   "say whose with --as",
		"user = other\nweb[x0]:":   "say whose with --as",
	} {
		plan, err := loadFiles(t, Loader{}, "user = app\nweb: a", later)
		if err == nil {
			plan, _, err = plan.OneOff(OneOffRequest{Argv: []string{"id"}})
		}
		if err != nil {
			expectError(t, err, want)
		} else {
			expect(t, plan.Entries[0].User.String(), want)
		}
	}
}

func TestLimitsOfAmending(t *testing.T) {
	var base, amending strings.Builder
	for i := range 400 {
		fmt.Fprintf(&base, "e%d: a\n", i)
		fmt.Fprintf(&amending, "env = V%d=1\n", i)
	}
	_, err := loadFiles(t, Loader{}, base.String(), amending.String()+base.String())
	expectError(t, err, "over the limit of 100000")
	_, err = (&Loader{Procfiles: []string{"d/1", "./d/1"}}).Load()
	expectError(t, err, "given twice")
	write(t, "d/2", "user = app")
	if _, err := (&Loader{Procfiles: []string{"d", "d/2"}}).Load(); err != nil {
		t.Errorf("got error %v for a file with no entries that is given twice", err)
	}
}

func TestADefaultForAllThatLosesIsNoted(t *testing.T) {
	plan, err := loadFiles(t, Loader{}, "user = first\numask = 027\nenv = A=1", "user = base\numask = 027\nenv = A=2\na: one", "user = last")
	if err != nil {
		t.Fatal(err)
	}
	expect(t, strings.Join(plan.Notes, "\n"), `d/1:1: for the entries of d/2, this user loses to the default at d/2:1
d/1:1: this user loses to the default at d/3:1
d/3:1: for the entries of d/2, this user loses to the default at d/2:1`)
}

func TestCountsFromVariables(t *testing.T) {
	l := Loader{Environ: []string{"TEND_CONCURRENCY=a=0, b=3,c=3"}, Concurrency: []string{"c=4"}}
	plan, err := loadFiles(t, l, "a: one\nb[x$UNSET]: two\nc: three\nd[x$WORKERS]: four\ne[x${WORKERS:-}]: five")
	if err != nil {
		t.Fatal(err)
	}
	expect(t, each(plan, func(e *Entry) any { return e.Count }), "0; 3; 4; 0; 0")
	expectList(t, plan.Notes, "d/1:4: $WORKERS is not set, so d has a count of 0; set it, or write ${WORKERS:-0}")
	_, err = loadFiles(t, Loader{Environ: []string{"TEND_CONCURRENCY=wbe=0"}}, "web: a")
	expectError(t, err, `$TEND_CONCURRENCY: no entry is named "wbe"`)
}

func TestQuotesOnAValueAreNamed(t *testing.T) {
	for variable, text := range map[string]string{
		`N="2"`:                  "a[x$N]: b",
		`CRON='0 3 * * *'`:       "a[@$CRON]: b",
		`T="5s"`:                 "a: b\n stop-timeout = $T",
		`HOST="db SECRET"`:       "a: b\n after = tcp://$HOST:5432",
		`D="/data"`:              "a: b\n after = file:$D/ready",
		`TZ="Europe/Berlin"`:     "a[@daily]: b",
		`PORT="8080"`:            "web: b $PORT",
		`TEND_STOP_TIMEOUT="5s"`: "a: b",
		`TEND_CONCURRENCY="a=0"`: "a: b",
	} {
		t.Run(variable, func(t *testing.T) {
			_, err := loadFiles(t, Loader{Environ: []string{variable}}, text)
			name, _, _ := strings.Cut(variable, "=")
			expectError(t, err, "has quotes around it")
			expectError(t, err, "$"+name)
		})
	}
}
