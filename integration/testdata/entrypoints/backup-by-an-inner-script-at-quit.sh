# tini: fails
# shells: bash ash
# signal: QUIT
# check: grep -qx good backup
echo good >backup
bash -c 'work 1000 aborts; echo end' >new
mv new backup
