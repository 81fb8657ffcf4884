# tini: fails
# steps: short
# status: 1
# want: work aborted
# check: grep -qx good backup
echo good >backup
trap 'rm -f lock' TERM
work 1000 aborts >new
mv new backup
