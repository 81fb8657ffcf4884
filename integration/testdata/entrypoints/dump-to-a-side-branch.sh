# shells: bash
# check: ! test -e backup
{ until pgrep -x upload >/dev/null; do :; done; exec work 1000 aborts; } | tee >(upload) | gzip >dump.gz
