# check: ! test -e backup
work 1000 aborts | (trap '' TERM; cat >new && mv new backup)
