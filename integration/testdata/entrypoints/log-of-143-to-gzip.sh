# tini: fails
# check: zcat log.gz | grep -q 'last line'
(trap 'kill $!; wait $!; exit 0' TERM; app app 0.5 143 & wait) | gzip >log.gz
