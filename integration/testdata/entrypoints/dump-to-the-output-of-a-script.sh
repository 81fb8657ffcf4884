# tini: fails
# shells: bash
# steps: short
# want: work aborted
# check: ! test -e backup
exec > >(upload)
trap 'exit 1' TERM
work 1000 aborts
