# tini: fails
# signal: QUIT
# want: work aborted
# check: grep -qx good backup
echo good >backup
work 1000 aborts >new &
wait
mv new backup
