package cli

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"tend/internal/cronexpr"
	"tend/internal/exit"
)

func defineNext(f *Flags) action {
	countText := "5"
	fromText := time.Now().Format(time.RFC3339)
	zoneName := cmp.Or(os.Getenv("TEND_TIMEZONE"), os.Getenv("TZ"))
	f.Text(&countText, "-n", "N", "how many times (5)")
	f.Text(&fromText, "--from", "TIME", "print times later than this, such as 2030-01-31T12:00:00Z (now)")
	f.Text(&zoneName, "--timezone", "ZONE", "zone of the schedule ($TZ)")
	return func(args []string) error {
		expr := strings.Join(args, " ")
		count, countErr := strconv.ParseUint(countText, 10, 31)
		from, fromErr := time.Parse(time.RFC3339, fromText)
		zone, zoneErr := cronexpr.LoadZone(zoneName)
		schedule, err := cronexpr.Parse(expr)
		switch {
		case countErr != nil:
			return exit.Usagef("-n: write a whole number")
		case fromErr != nil:
			return exit.Usagef("--from: write a time such as 2030-01-31T12:00:00Z")
		case zoneErr != nil:
			return exit.Usagef("%v", zoneErr)
		case err != nil && len(args) > 1:
			return exit.Usagef("%.80q: %v (quote the schedule, or the shell expands its *)", expr, err)
		case err != nil:
			return exit.Usagef("%.80q: %v", expr, err)
		case schedule.Reboot:
			return exit.Usagef("@reboot has no times: it fires once, when tend starts")
		}
		at := from.In(zone)
		for range count {
			var ok bool
			at, ok = schedule.Next(at)
			if !ok {
				return exit.Usagef("%q never fires in %s, where daylight saving skips that hour", expr, zone)
			}
			if _, err := fmt.Println(at.Format(time.RFC3339Nano)); err != nil {
				return err
			}
		}
		return nil
	}
}
