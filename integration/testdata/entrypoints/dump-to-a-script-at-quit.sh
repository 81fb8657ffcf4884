# tini: fails
# signal: QUIT
# check: ! test -e backup
ulimit -c 0
work 1000 aborts | bash -c 'cat >new; mv new backup'
