# signal: INT
# want: cleaned
trap 'event cleaned; exit 0' INT
(until pgrep -x sleep >/dev/null; do :; done; event sleep up) &
while :; do /bin/sleep 2; done
