package cronexpr

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// The integration tests run the same rows on the built-in zone data alone.
func TestVectors(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(string(must(os.ReadFile("testdata/vectors.tsv")))), "\n")[1:]
	for _, row := range rows {
		column := strings.Split(row, "\t")
		s := must(Parse(column[0]))
		at := must(time.Parse(time.RFC3339, column[2])).In(must(LoadZone(column[1])))
		for want := range strings.FieldsSeq(column[3]) {
			at, _ = s.Next(at)
			if at.Format(time.RFC3339) != want {
				t.Errorf("%s: got %s, want %s", row, at.Format(time.RFC3339), want)
			}
		}
	}
}

func TestSameSchedules(t *testing.T) {
	for a, b := range map[string]string{
		"@HOURLY": "0 * * * *", "@weekly": "0 0 * * sun", "@annually": "0 0 1 jan *", "0 0 ? * 1": "0 0 * * Monday",
		"0 0 * * sat-sun": "0 0 * * 0,6", "0 0 * * 5-0": "0 0 * * 5-7", "0 0 * * friL": "0 0 * * 5l", "0 0 * * 7#2": "0 0 * * 0#2",
		"50/5 0 * * *": "50,55\t0  * * *", "0 9 * * mon, fri": "0 9 * * 1,5", "@every 90": "@every 1m 30s",
		"0/60 * * * *": "@hourly", "0 0/24 * * *": "@daily",
	} {
		t.Run(a, func(t *testing.T) {
			if must(Parse(a)) != must(Parse(b)) {
				t.Errorf("got %+v, want %+v, as for %q", must(Parse(a)), must(Parse(b)), b)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for expr, want := range map[string]string{
		"0 0 30 2 *": "never fires", "0 0 31 4,6 *": "write L", "*/90 * * * *": "list the times", "*/120 * * * *": "write 0 */2 * * *", "0 */25 * * *": "over 24", "0 0 * * */8": "over 7",
		"*/0 * * * *": "from 1 to 60", "*/30 * * * * *": "@every 30s", "@every 1d": "@daily", "0 0 0 * * * 2030": "7 fields", "0 22-2 * * *": "22-23,0-2",
		"0 0 * * fri-mon": "5-7,0-1", "* * * *": "five fields", "": "five fields", "60 * * * *": "from 0 to 59", "0 0 0 * *": "from 1 to 31",
		"0 0 * foo *": "such as feb", "0 0 * * 1#6": "from 1 to 5", "0 0 * * L": "5L", "1,,2 * * * *": `minute ""`, "+1 * * * *": "not a number",
		"@dialy": `"@daily"`, "@daily 3": "nothing may follow", "@every": "duration", "@every 0s": "100ms or more", "@every 1 30": "duration", "0 22-2/2 * * *": "22-23/2,0-2/2", "CRON_TZ=UTC 0 0 * * *": "timezone",
	} {
		t.Run(expr, func(t *testing.T) {
			if _, err := Parse(expr); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", expr, err, want)
			}
		})
	}
}

func TestRareSchedules(t *testing.T) {
	for _, c := range []struct{ expr, zone, from, want string }{
		{expr: "0 0 31 2 1", zone: "UTC", from: "2027-01-01T00:00:00Z", want: "2027-02-01T00:00:00Z"},
		{expr: "0 0 */28 2 1#5", zone: "UTC", from: "2072-03-01T00:00:00Z", want: "2112-02-29T00:00:00Z"},
		{expr: "0 12 30 12 *", zone: "Pacific/Apia", from: "2011-12-01T00:00:00Z", want: "2011-12-31T00:00:00+14:00"},
		// This one never fires, as it matches only the hour that daylight saving skips.
		{expr: "* 2 * 3 0L", zone: "Europe/Berlin", from: "2027-01-01T00:00:00Z", want: "0001-01-01T00:00:00Z"},
	} {
		t.Run(c.expr, func(t *testing.T) {
			got, ok := must(Parse(c.expr)).Next(must(time.Parse(time.RFC3339, c.from)).In(must(LoadZone(c.zone))))
			if got.Format(time.RFC3339) != c.want || ok == got.IsZero() {
				t.Errorf("got %v (%v), want %s", got, ok, c.want)
			}
		})
	}
}

func TestZoneHints(t *testing.T) {
	for name, want := range map[string]string{
		"Europe/Berln": `"Europe/Berlin"`, "america/new york": `"America/New_York"`, "utc": `"UTC"`, "Asia/Toyko": `"Asia/Tokyo"`, "Mars/Olympus": "such as",
		"Etc/GMT+15": "unknown", "CST": "unknown", "AB1": "unknown", "UTC+99": "unknown", "CET-1CEST,M3": "unknown", "/dev/zero": "not a zone file", "/no/such": "no such file",
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := LoadZone(name); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %s", name, err, want)
			}
		})
	}
}

func TestStepOfAFieldsSize(t *testing.T) {
	from := time.Date(2027, 1, 1, 10, 20, 0, 0, time.UTC)
	for expr, want := range map[string]string{"*/60 * * * *": "2027-01-01 11:00:00", "0 */24 * * *": "2027-01-02 00:00:00"} {
		t.Run(expr, func(t *testing.T) {
			if got, _ := must(Parse(expr)).Next(from); got.Format(time.DateTime) != want {
				t.Errorf("got %v, want %s", got, want)
			}
		})
	}
}

func TestNoAdviceTurnsACalendarIntoAnInterval(t *testing.T) {
	for _, expr := range []string{"*/90 * * * *", "0 */48 * * *", "0 0 */45 * *", "0 0 1 */18 *", "0 0 3 * * *", "0 0 12 * * ? 2030"} {
		t.Run(expr, func(t *testing.T) {
			if _, err := Parse(expr); err == nil || strings.Contains(err.Error(), "@every") {
				t.Errorf("got %v, want an error that does not offer @every", err)
			}
		})
	}
}

func TestPOSIXZones(t *testing.T) {
	const winter, summer = 1799000000, 1814000000 // These are in January and June 2027.
	for rule, want := range map[string]string{
		"CST-8": "CST+0800 CST+0800", "UTC0": "UTC+0000 UTC+0000", "UTC+3": "UTC-0300 UTC-0300", ":IST-5:30": "IST+0530 IST+0530",
		"<+04>-4": "+04+0400 +04+0400", "CET-1CEST,M3.5.0,M10.5.0/3": "CET+0100 CEST+0200", "AEST-10AEDT,M10.1.0,M4.1.0/3": "AEDT+1100 AEST+1000",
	} {
		t.Run(rule, func(t *testing.T) {
			zone := must(LoadZone(rule))
			if got := time.Unix(winter, 0).In(zone).Format("MST-0700 ") + time.Unix(summer, 0).In(zone).Format("MST-0700"); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
	t.Run("fires as its named zone does", func(t *testing.T) {
		s, from := must(Parse("30 2 * * *")), time.Unix(winter, 0)
		got, want := from.In(must(LoadZone("CET-1CEST,M3.5.0,M10.5.0/3"))), from.In(must(LoadZone("Europe/Berlin")))
		for range 800 {
			got, _ = s.Next(got)
			want, _ = s.Next(want)
			if !got.Equal(want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

// A randomField is a field's text, with a test for its values that does not use the parser.
type randomField struct {
	text string
	has  func(n int) bool
}

func newRandomField(r *rand.Rand, low, high, stars int) randomField {
	a := low + r.IntN(high-low+1)
	b, step := a+r.IntN(high-a+1), 1+r.IntN(high/2)
	switch r.IntN(5 + stars) {
	case 0:
		return randomField{fmt.Sprint(a), func(n int) bool { return n == a }}
	case 1:
		return randomField{fmt.Sprintf("%d,%d", low, a), func(n int) bool { return n == low || n == a }}
	case 2:
		return randomField{fmt.Sprintf("%d-%d", a, b), func(n int) bool { return a <= n && n <= b }}
	case 3:
		return randomField{fmt.Sprintf("%d-%d/%d", a, b, step), func(n int) bool { return a <= n && n <= b && (n-a)%step == 0 }}
	case 4:
		return randomField{fmt.Sprintf("*/%d", step), func(n int) bool { return (n-low)%step == 0 }}
	}
	return randomField{"*", func(int) bool { return true }}
}

// Next is compared with a walk through every real minute around a change of
// offset, which reads the wall clock at each.
func TestNextAgainstWalk(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	zones := []string{"Australia/Lord_Howe", "America/Santiago", "America/Havana", "Europe/Dublin", "America/New_York", "Antarctica/Troll", "Africa/Casablanca"}
	fired := 0
	for range 1500 {
		zone := must(LoadZone(zones[r.IntN(len(zones))]))
		start := time.Date(2020+r.IntN(25), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, time.UTC).In(zone)
		for start.AddDate(0, 0, 2).Format("-0700") == start.Format("-0700") && start.Year() < 2046 {
			start = start.Add(24 * time.Hour)
		}
		f := []randomField{newRandomField(r, 0, 59, 1), newRandomField(r, 0, []int{3, 23}[r.IntN(2)], 1), newRandomField(r, 1, 31, 9), newRandomField(r, 1, 12, 30), newRandomField(r, 0, 6, 9)}
		expr := fmt.Sprint(f[0].text, " ", f[1].text, " ", f[2].text, " ", f[3].text, " ", f[4].text)
		s, err := Parse(expr)
		if err != nil {
			if !strings.Contains(err.Error(), "never fires") {
				t.Fatalf("%s: %v", expr, err)
			}
			continue
		}
		matches := func(c time.Time) bool {
			byDate, byWeekday := f[2].has(c.Day()), f[4].has(int(c.Weekday()))
			either := f[2].text[0] != '*' && f[4].text[0] != '*'
			return f[0].has(c.Minute()) && f[1].has(c.Hour()) && f[3].has(int(c.Month())) && (byDate && byWeekday || either && (byDate || byWeekday))
		}
		clock := func(t time.Time) time.Time {
			return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
		}
		last, reached := start, clock(start)
		for now := start.Add(time.Minute); now.Sub(start) < 96*time.Hour; now = now.Add(time.Minute) {
			fires := false
			for reached.Before(clock(now)) {
				reached = reached.Add(time.Minute)
				fires = fires || matches(reached)
			}
			if f[0].text[0] == '*' || f[1].text[0] == '*' {
				fires = matches(clock(now))
			}
			if !fires {
				continue
			}
			for _, from := range []time.Time{last, last.Add(time.Duration(r.Int64N(int64(now.Sub(last)))))} {
				if got, ok := s.Next(from); !ok || !got.Equal(now) {
					t.Fatalf("%s in %s after %s: got %s, want %s", expr, zone, from, got, now)
				}
			}
			last = now
			fired++
		}
		if got, ok := s.Next(last); ok && got.Sub(start) < 96*time.Hour {
			t.Fatalf("%s in %s after %s: fires at %s, where the walk does not", expr, zone, last, got)
		}
	}
	if fired < 10000 {
		t.Fatalf("only %d firings were compared", fired)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"*/5 1-3,7 L jan-mar 5L", "0 2 LW * 1#2", "@every 1h", "@daily", "30 2 ? * sat-sun"} {
		f.Add(seed, uint32(1.8e9))
	}
	zone := must(LoadZone("Australia/Lord_Howe"))
	f.Fuzz(func(t *testing.T, expr string, unix uint32) {
		s, err := Parse(expr)
		if err != nil || s.Reboot {
			return
		}
		from := time.Unix(int64(unix), 0)
		if next, ok := s.Next(from.UTC()); !ok || !next.After(from) {
			t.Fatalf("%q after %v in UTC: %v, %v", expr, from, next, ok)
		}
		if next, ok := s.Next(from.In(zone)); ok && !next.After(from) {
			t.Fatalf("%q after %v: %v", expr, from, next)
		}
	})
}
