# tini: fails
# steps: short
# status: 143
# want: app drained
# check: grep -qx good backup
echo good >backup
trap 'rm -f lock' TERM
app app 0.5 143 >new
mv new backup
