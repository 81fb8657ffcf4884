# tini: fails
# shells: bash
# check: zcat log.gz | grep -q 'last line'
{ until pgrep -x gzip >/dev/null; do :; done; exec app app; } | tee >(exec gzip >log.gz)
