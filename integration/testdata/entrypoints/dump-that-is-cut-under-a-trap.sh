# tini: fails
# steps: short
# status: 1
# want: work aborted
# check: ! gzip -t dump.gz
trap 'exit 0' TERM
while :; do work 1000 aborts | gzip >dump.gz; sleep 1d & wait $!; done
