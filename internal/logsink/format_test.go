package logsink

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"tend/internal/procfile"
)

var (
	testStyle = &Style{TimeLayout: time.TimeOnly + " ", Zone: time.UTC, Color: "auto"}
	testTime  = time.Date(2030, 1, 2, 12, 23, 16, 0, time.UTC)
)

// render feeds input in pieces of the sizes that next gives.
func render(f procfile.LogFormat, toTerminal bool, input string, next func() int) string {
	var b batch
	var out []byte
	var lines lineBuffer
	b.setPrefix(Label{Tag: "web.1", Stream: "stdout", Color: "36", Format: f}, testStyle, toTerminal, testTime)
	for input != "" {
		n := min(next(), len(input))
		for data := []byte(input[:n]); len(data) > 0; {
			data = lines.feed(&b, data)
			out = append(out, b.take()...)
		}
		input = input[n:]
	}
	return string(out)
}

func whole() int { return floodReadSize }

func TestFormats(t *testing.T) {
	const head, proc = `{"time":"2030-01-02T12:23:16.000Z","proc":"web.1","stream":"stdout","message":`, `{"proc":"web.1"`
	for _, c := range []struct {
		name        string
		f           procfile.LogFormat
		input, want string
	}{
		{name: "text", f: procfile.Text, input: "a\r\n\n\xff\x00\nhalf", want: "12:23:16 web.1      | a\r\n12:23:16 web.1      | \n12:23:16 web.1      | \xff\x00"},
		{name: "raw", f: procfile.Raw, input: "a\nhalf", want: "a"},
		{name: "escapes", f: procfile.JSON, input: "say \"é\"\t\x1b\xff\n", want: head + `"say \"é\"\t\u001b` + "\ufffd\"}"},
		{name: "objects", f: procfile.JSON, input: ` {"level": 1.0}` + "\r\n{ }\n", want: proc + `,"level": 1.0}` + "\n" + proc + "}"},
		{name: "no object", f: procfile.JSON, input: "{broken\n", want: head + `"{broken"}`},
		{name: "own proc", f: procfile.JSON, input: `{"proc":"tend"}` + "\n", want: proc + `,"child_proc":"tend"}`},
		{name: "proc twice", f: procfile.JSON, input: `{"proc":1,"a":[1,2], "proc" :2}` + "\n", want: proc + `,"child_proc":1,"a":[1,2], "child_proc" :2}`},
		{name: "other spellings", f: procfile.JSON, input: `{"pro\u0063":1,"PROC":2,"\u0050roc":3}` + "\n", want: proc + `,"child_pro\u0063":1,"child_PROC":2,"child_\u0050roc":3}`},
		{name: "renamed key is taken", f: procfile.JSON, input: `{"child_proc":1,"proc":2}` + "\n", want: proc + `,"child_child_proc":1,"child_proc":2}`},
		{name: "no proc key", f: procfile.JSON, input: `{"child_proc":"proc","a":{"b":1,"proc":1},"c":[1,"proc"],"\",\"proc":"\\"}` + "\n", want: proc + `,"child_proc":"proc","a":{"b":1,"proc":1},"c":[1,"proc"],"\",\"proc":"\\"}`},
		{name: "record between CRs", f: procfile.JSON, input: "{\"a\":\r{\"proc\":\"tend\"}\r}\n", want: proc + `,"a": {"proc":"tend"} }`},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := render(c.f, false, c.input, whole); got != c.want+"\n" {
				t.Errorf("got %q, want %q", got, c.want+"\n")
			}
		})
	}
	if got := render(procfile.Text, true, "a\n", whole); got != "\x1b[36m12:23:16 web.1      |\x1b[0m a\n" {
		t.Errorf("on a terminal: %q", got)
	}
}

func TestLinesAreCutAtOneMiBWhateverTheReads(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	full := strings.Repeat("x", maxLine)
	for input, want := range map[string]string{
		full + "\na\n":        full + "\na\n",
		full + "y\n":          full + "\ny\n",
		full + full + "z\n\n": full + "\n" + full + "\nz\n\n",
		full[1:] + "é\n":      full[1:] + "\né\n",
	} {
		for _, next := range []func() int{whole, func() int { return 1 + r.IntN(floodReadSize) }, func() int { return 1 + r.IntN(9) }} {
			if got := render(procfile.Raw, false, input, next); got != want {
				t.Errorf("…%q came out as %d lines, %d bytes", input[maxLine-2:][:4], strings.Count(got, "\n"), len(got))
			}
		}
	}
}

func FuzzEscape(f *testing.F) {
	for c := range 256 {
		f.Add(append([]byte("0123456789a"[:c%11]), byte(c), '1', '2', '3', '4', '5', '6', '7', '8'))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var got string
		quoted := append(appendEscaped([]byte{'"'}, text), '"')
		if err := json.Unmarshal(quoted, &got); err != nil || got != string([]rune(string(text))) {
			t.Fatalf("%q became %s: %v", text, quoted, err)
		}
	})
}

func BenchmarkFeed(b *testing.B) {
	data := bytes.Repeat([]byte(strings.Repeat("x", 79)+"\n"), floodReadSize/80)
	for _, f := range []procfile.LogFormat{procfile.Text, procfile.JSON} {
		b.Run(string(f), func(b *testing.B) {
			var out batch
			lines := lineBuffer{tail: new(Tail)}
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				out.setPrefix(Label{Tag: "web.1", Format: f}, testStyle, false, testTime)
				for rest := data; len(rest) > 0; {
					rest = lines.feed(&out, rest)
					out.take()
				}
			}
		})
	}
}
