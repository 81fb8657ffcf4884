# tini: fails
# shells: bash
# signal: INT
# status: 0
# want: app drained, cleaned
app app
event cleaned
