package prepare

import (
	"fmt"
	"strings"
	"testing"
)

func TestASecretThatIsUsedHasAValue(t *testing.T) {
	inFolder(t, "echo >empty")
	const optional = ""
	for text, want := range map[string]string{
		"w --pass $PW":                                "its command: $PW",
		`["sh", "-c", "w ${PW}"]`:                     "its command: $PW",
		"w\n env = URL=pg://u:${PW}@db":               "env URL: $PW",
		"w\n env = A=${PW|url}\n env = PW=${PW:-dev}": "env A: $PW",
		"w\n health = exec ping -a $PW":               "exec ping -a $PW: $PW",
		"w\n ready = http://h/ \"X-Key: $PW\"":        "$PW",
		"w\n after = $PW":                             "$PW",
		"w\n dir = /$PW":                              "dir: $PW",
		"w":                                           optional,
		"w $PWD ${PW_2}":                              optional,
		"w ${PW:+--pass $PW}":                         optional,
		`test -n "${PW:-}" && w $PW`:                  optional,
		"w $A\n env = A=${PW|url:-}":                  optional,
		"w $PW\n env = PW=${PW:-dev}":                 optional,
		"w\n env = A='$PW'":                           optional,
	} {
		for environ, cause := range map[string]string{"A=1": " is not set", "PW=": " is empty", "PW_FILE=empty": " has an empty file"} {
			_, err := start(t, "web: "+strings.Replace(text+"\n", "\n", "\n secret = PW\n", 1), environ)
			message := fmt.Sprint(err)
			if want == optional && err != nil || want != optional && !(strings.Contains(message, want+cause) && strings.Contains(message, "${PW:-}")) {
				t.Errorf("%q with %s: got %v, want %q", text, environ, err, want)
			}
		}
	}
}
