# tini: fails
# signal: QUIT
# check: test "$(grep -c round events)" = 1
ulimit -c 0
while :; do event round; idle sleep 1d; done
