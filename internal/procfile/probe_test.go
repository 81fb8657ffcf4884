package procfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tend/internal/environ"
)

func TestWhatAProbeTriesAndShows(t *testing.T) {
	t.Chdir(t.TempDir())
	const skipped = "skipped"
	for url, want := range map[string]string{
		"postgres://app:hunter2@db/app?sslmode=require":    "tcp://db:5432",
		"postgresql+psycopg://app:p@hunter2@db:6432":       "tcp://db:6432",
		"postgres://db/app?user=me@hunter2":                "tcp://db:5432",
		"jdbc:mysql://db/app?password=hunter2":             "tcp://db:3306",
		"REDIS://:hunter2@[::1]/0":                         "tcp://[::1]:6379",
		"amqp://mq":                                        "tcp://mq:5672",
		"postgis://db/app":                                 "tcp://db:5432",
		"trilogy://db/app":                                 "tcp://db:3306",
		"valkey://db":                                      "tcp://db:6379",
		"mongodb://u:a,hunter2@one/app?socketTimeoutMS=1":  "tcp://one:27017",
		"nats://hunter2@bus:4222":                          "tcp://bus:4222",
		"http://api:81/ping/hunter2?key=hunter2":           "http://api:81",
		"mongodb://u:hunter2@one,two:1/app":                skipped,
		"postgresql://u@localhost/db?host=/run/postgresql": skipped,
		"postgresql://u@%2Frun%2Fpg/db":                    skipped,
		"postgresql://u@db/app?port=5433":                  skipped,
		"mysql://u@localhost/app?unix_socket=/run/my.sock": skipped,
		"unix:///r.sock?db=0":                              skipped,
		"sqlserver://h:1433;password=hunter2":              skipped,
		"file:./dev.db":                                    skipped,
		"redis+sentinel://db/master":                       skipped,
		"sqlite:///db":                                     skipped,
		"sqlite::memory:":                                  skipped,
		"host=db password=hunter2":                         skipped,
		"http://one:9200,http://two:9200":                  skipped,
		"http://one:9200,two:9200":                         skipped,
		"http://u:hunter2@one,http://u:hunter2@two":        skipped,
		"file:/my data/dev.db":                             skipped,
		"unix://:hunter2@/run/r.sock":                      skipped,
		"syslog+udp://logs:514":                            skipped,
		"statsd://localhost:8125":                          skipped,
		"coap://sensor:5683":                               skipped,
		"quic://edge:4433":                                 skipped,
		"http://api:81/up?checks=db,cache":                 "http://api:81",
		"udp://statsd:8125":                                skipped,
		"nats://hunter2@bus":                               skipped,
		"postgres://app:12/hunter2@db/app":                 skipped,
		"postgres://app:12?hunter2@db":                     skipped,
		"postgres:///app":                                  skipped,
		"mongodb+srv://u:hunter2@cluster/app":              skipped,
		"http://u:hunter2@api/":                            skipped,
		"https://api/":                                     skipped,
		"":                                                 skipped,
	} {
		for _, atLoad := range [][]string{nil, {"URL=" + url}} {
			e := mustLoad(t, "a: a\n after = $URL", Loader{Environ: atLoad}).Entries[0]
			target, err := e.AfterProbes[0].Target(environ.Env{"URL=" + url})
			got := target.Shown
			if target.Skipped != nil && target.Address.Addr == "" {
				got = skipped
			}
			if got != want || err != nil || strings.Contains(fmt.Sprint(target.Skipped), "hunter2") {
				t.Errorf("%s: got %q (%v, %v), want %q", url, got, err, target.Skipped, want)
			}
		}
	}
}

func TestAProbeThatIsWrittenWronglyIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for setting, want := range map[string]string{
		"after = tcp://${UNSET}:5432":              "$UNSET is not set",
		"after = postgres://u:hunter2@$H/x":        "postgres://u:***@$H/x",
		"after = http://a/up Authorization:$UNSET": "$UNSET is not set",
		"after = ${W:-tcp://db}":                   "port",
		"after = ${W:-tcp://$UNSET:1}":             "$UNSET is not set",
		"after = ${W:-postgres://$UNSET/app}":      "$UNSET",
		"after = sqlite:///db":                     "gives no host and port",
		"after = ${UNSET}/up":                      "$UNSET",
		"after = https://api/":                     "not a probe",
		"health = htttp://127.0.0.1:80/up":         "a scheme that tend does not know",
		"ready = postgres://db/app?host=/run":      "names its address in its query",
	} {
		_, err := load(t, "a: a\n "+setting, Loader{})
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
}

func TestADefaultThatCannotBeProbedIsSkipped(t *testing.T) {
	t.Chdir(t.TempDir())
	target, err := mustLoad(t, "a: a\n after = ${URL:-sqlite:///db}", Loader{}).Entries[0].AfterProbes[0].Target(nil)
	if target.Skipped == nil || err != nil {
		t.Errorf("got %+v (%v), want it skipped with a reason", target, err)
	}
}

func TestAListMayHaveAQuery(t *testing.T) {
	t.Chdir(t.TempDir())
	e := mustLoad(t, "a: a\n after = $D\nm: m", Loader{Environ: []string{"D=http://h/up?x=1,tcp://db:5432,m"}}).Entries[0]
	if len(e.AfterProbes) != 2 || !slices.Equal(e.After, []string{"m"}) {
		t.Errorf("got %v and %v, want two probes and m", e.AfterProbes, e.After)
	}
}

func TestABadItemDoesNotSkipAListThatNamesAnEntry(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, list := range []string{"m 127.0.0.1:5432", "127.0.0.1:5432,m", "m,https://api/", "https://api/ m"} {
		_, err := load(t, "a: a\n after = $D\nm: m", Loader{Environ: []string{"D=" + list}})
		expectError(t, err, "not a probe")
	}
}

func TestURLsWithBlanksBetweenThemAreAList(t *testing.T) {
	t.Chdir(t.TempDir())
	e := mustLoad(t, "a: a\n after = $D", Loader{Environ: []string{"D=http://a:8081 http://b:8082"}}).Entries[0]
	expect(t, len(e.AfterProbes), 2)
}

func TestASecretIsNotCutInAProbe(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := mustLoad(t, "a: a\n secret = PW\n health = http://h/up?token=$PW", Loader{}).Entries[0].Health.Target(environ.Env{"PW=a+b#c"}, "a+b#c")
	expectError(t, err, "write ${PW|url}")
}

func TestAHeaderNeverGoesOutEmpty(t *testing.T) {
	t.Chdir(t.TempDir())
	for header, want := range map[string]string{"$TOKEN": "$TOKEN is not set", "${TOKEN:-}": "<nil>"} {
		_, err := mustLoad(t, "a: a\n health = http://h/up Authorization:"+header, Loader{}).Entries[0].Health.Target(nil)
		if !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", header, err, want)
		}
	}
}

func TestAFilterIsPartOfAProbe(t *testing.T) {
	t.Chdir(t.TempDir())
	entries := mustLoad(t, "a: a\n health = http://h/?k=${K}\nb: b\n health = http://h/?k=${K|url}", Loader{}).Entries
	if entries[0].Health.Equal(entries[1].Health) {
		t.Errorf("%s is taken for %s", entries[1].Health, entries[0].Health)
	}
}

func TestTheTargetOfARequest(t *testing.T) {
	t.Chdir(t.TempDir())
	for url, want := range map[string]string{"http://h/a#b": "/a", "http://h#b": "/", "http://h/blå?q=é%20|": "/bl%C3%A5?q=%C3%A9%20%7C"} {
		target, err := mustLoad(t, "a: a\n health = "+url, Loader{}).Entries[0].Health.Target(nil)
		if target.HTTPPath != want || target.Address.Addr != "h:80" || err != nil {
			t.Errorf("%s: got %+v (%v), want the path %s", url, target, err, want)
		}
	}
}

func TestAfterTakesHeadersAndACommand(t *testing.T) {
	t.Chdir(t.TempDir())
	for after, want := range map[string]string{
		"http://a/up Host: x X-A:1 db tcp://b:1 file:/f": `[db] [http://a/up ["Host: x" "X-A: 1"] tcp://b:1 [] file:/f []]`,
		"db,exec pg_isready -h a,b":                      `[db] [exec pg_isready -h a,b]`,
		"exec a | b":                                     `[] [exec a | b/bin/sh]`,
		"${W:-file:/f}":                                  `[] [${W:-file:/f} []]`,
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
