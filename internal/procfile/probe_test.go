package procfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatAProbeTriesAndShows(t *testing.T) {
	t.Chdir(t.TempDir())
	const malformed = "the URL gives no host and port"
	for url, want := range map[string]string{
		"postgres://app:hunter2@db/app?sslmode=require": "tcp://db:5432",
		"postgresql+psycopg://app:p@hunter2@db:6432":    "tcp://db:6432",
		"postgres://db/app?user=me@hunter2":             "tcp://db:5432",
		"jdbc:mysql://db/app?password=hunter2":          "tcp://db:3306",
		"REDIS://:hunter2@[::1]/0":                      "tcp://[::1]:6379",
		"amqp://mq":                                     "tcp://mq:5672",
		"mongodb://u:a,hunter2@one,two:1/app":           "tcp://one:27017",
		"nats://hunter2@bus:4222":                       "tcp://bus:4222",
		"nats://hunter2@bus":                            malformed,
		"postgres://app:12/hunter2@db/app":              malformed,
		"postgres://app:hunter2?x@db/app":               malformed,
		"postgres:///app":                               malformed,
		"mongodb+srv://u:hunter2@cluster/app":           malformed,
		"http://api:81/ping/hunter2?key=hunter2":        "http://api:81",
		"http://u:hunter2@api/":                         "the URL takes no user or password",
		"https://api/":                                  "not a probe",
	} {
		e := mustLoad(t, "a: a\n secret = URL\n after = $URL", Loader{}).Entries[0]
		target, err := e.AfterProbes[0].Target(Env{"URL=" + url})
		got := target.Shown
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) || err == nil && got != want || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func TestAfterTakesHeadersAndACommand(t *testing.T) {
	t.Chdir(t.TempDir())
	for after, want := range map[string]string{
		"http://a/up Host: x X-A:1 db tcp://b:1 file:/f": `[db] [http://a/up ["Host: x" "X-A: 1"] tcp://b:1 [] file:/f []]`,
		"db,exec pg_isready -h a,b":                      `[db] [exec pg_isready -h a,b]`,
		"exec a | b":                                     `[] [exec a | b/bin/sh]`,
		"db # exec later":                                `[db] []`,
		"exec db\nexec: e":                               `[exec db] []`,
	} {
		e := mustLoad(t, "a: a\n after = "+after+"\ndb: d", Loader{}).Entries[0]
		var probes []string
		for _, p := range e.AfterProbes {
			if p.Exec != nil {
				probes = append(probes, p.Shown+p.Exec.Shell)
			} else if target, err := p.Target(nil); err == nil {
				probes = append(probes, fmt.Sprintf("%s %q", target.Shown, target.Headers))
			}
		}
		expect(t, fmt.Sprint(e.After, probes), want)
	}
}
