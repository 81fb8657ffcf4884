# tini: fails
# signal: INT
# want: work aborted
# check: grep -qx good backup
echo good >backup
work 1000 aborts >new
mv new backup
