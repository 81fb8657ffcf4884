# tini: fails
# shells: bash
# check: ! test -e backup
trap 'kill $(jobs -p)' EXIT
work 1000 | cat | upload &
wait
