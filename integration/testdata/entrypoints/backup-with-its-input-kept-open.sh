# want: work done, cleaned
# check: grep -q 'last line' backup
trap 'event cleaned' TERM
tail -f /dev/null | work 1 aborts >new
mv new backup
