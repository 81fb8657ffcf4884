package proctree

import (
	"math"
	"strings"
	"testing"
)

// scenario_test.go explains the notation of the trees and the steps.

func TestKnownDaemonsGetTheirGracefulSignal(t *testing.T) {
	play(t, []scenario{{
		name: "each daemon gets its own signal, and TERM at the Late step if it still runs",
		tree: `
			sh
				nginx [catches=QUIT]
				php-fpm8.2 [catches=QUIT]
				apache2 [catches=WINCH]
				haproxy [catches=USR1]
				postgres [catches=INT]
				app`,
		steps: `
			graceful TERM -> TERM sh
			exit sh 0     -> QUIT nginx, QUIT php-fpm8.2, WINCH apache2, USR1 haproxy, INT postgres, TERM app
			exit nginx 0
			exit haproxy 0
			late          -> TERM php-fpm8.2, TERM apache2, TERM postgres
			late`,
	}, {
		name: "php-fpm is signalled after its workers, and their replacements are not waited for",
		tree: `
			php-fpm [catches=QUIT]
				a [forked catches=QUIT]
				b [forked catches=QUIT]
				helper`,
		steps: `
			graceful QUIT -> QUIT a, QUIT b
			exit a 0
			fork php-fpm c [forked]
			exit b 0      -> QUIT php-fpm`,
	}, {
		name: "php-fpm does not wait for a worker that tend may not signal",
		tree: `
			php-fpm [catches=QUIT]
				a [forked catches=QUIT protected]`,
		steps: `
			graceful QUIT -> QUIT php-fpm`,
	}, {
		name: "php-fpm is signalled at the Late step if a worker takes too long",
		tree: `
			php-fpm [catches=QUIT]
				a [forked catches=QUIT]`,
		steps: `
			graceful QUIT -> QUIT a
			late          -> TERM a, QUIT php-fpm`,
	}, {
		name: "php-fpm's workers go first also when QUIT is the stop signal that was set",
		tree: `
			php-fpm
				a [forked catches=QUIT]`,
		steps: `
			stop QUIT -> QUIT a
			late      -> QUIT php-fpm`,
	}, {
		name: "uWSGI's workers get HUP before it gets INT, and its router gets nothing",
		tree: `
			uwsgi [catches=INT catches=QUIT]
				a [forked catches=HUP]
				router [forked ignores=HUP]`,
		steps: `
			graceful INT -> HUP a
			exit a 0     -> INT uwsgi`,
	}, {
		name: "uWSGI's master gets INT at the Late step, as TERM would reload it",
		tree: `
			uwsgi [catches=INT catches=QUIT]
				a [forked catches=HUP]`,
		steps: `
			graceful INT -> HUP a
			late         -> TERM a, INT uwsgi`,
	}, {
		name: "uWSGI with no master gets HUP, and TERM at the Late step",
		tree: `
			uwsgi [catches=INT catches=HUP]`,
		steps: `
			graceful HUP -> HUP uwsgi
			late         -> TERM uwsgi`,
	}, {
		name: "OpenResty is known by its title, and gets QUIT",
		tree: `
			openresty [title=nginx: catches=QUIT]`,
		steps: `
			graceful QUIT -> QUIT openresty`,
	}, {
		name: "Angie is known by its title, and gets QUIT",
		tree: `
			angie-nodebug [title=angie: catches=QUIT]`,
		steps: `
			graceful QUIT -> QUIT angie-nodebug`,
	}, {
		name: "Resque is known by a title with a version, and gets QUIT",
		tree: `
			rake [title=resque-2.6.0: catches=QUIT]`,
		steps: `
			graceful QUIT -> QUIT rake`,
	}, {
		name: "a script that has a daemon's name gets TERM",
		tree: `
			postgres [script catches=INT catches=TERM]`,
		steps: `
			graceful TERM -> TERM postgres`,
	}, {
		name: "a program with a daemon's name and no handler for its signal gets TERM",
		tree: `
			httpd`,
		steps: `
			graceful TERM -> TERM httpd
			late`,
	}, {
		name: "nginx gets TERM if that is the stop signal that was set",
		tree: `
			nginx [catches=QUIT]`,
		steps: `
			stop TERM -> TERM nginx`,
	}})
}

func TestSleepSeconds(t *testing.T) {
	for args, want := range map[string]float64{
		"sleep 0.5": 0.5, "/bin/sleep 12h": 43200, "sleep 1d 1m 1s": 86461, "busybox sleep -- 3": 3,
		"sleep infinity": math.Inf(1), "sleep inf": math.Inf(1), "sleep soon": 0,
	} {
		if got := sleepSeconds(strings.Fields(args)); got != want {
			t.Errorf("%s: got %v, want %v", args, got, want)
		}
	}
}
