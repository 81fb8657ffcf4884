# signal: INT
# want: cleaned
trap 'event cleaned; exit 0' INT
while :; do idle sleep 2; done
