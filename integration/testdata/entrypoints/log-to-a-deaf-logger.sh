# tini: fails
# check: grep -q 'last line' log
app app 0.5 143 | (trap '' TERM; exec cat >log)
