package control

import (
	"encoding/json"
	"reflect"
	"slices"
	"syscall"
	"testing"
)

func TestAnyBytesSurviveTheTrip(t *testing.T) {
	odd := []string{"", "plain", "caf\xe9", "\xff\n\"\\<\u2028\ufffd", `\x00`, ""}
	type trip struct {
		Request  Request
		Response Response
	}
	sent := trip{
		Request{Command: "run", Args: []string{Pack(odd)}},
		Response{Launch: &Launch{
			Path:       []byte("/bin/\xe9"),
			Dir:        []byte("/\xfe"),
			Argv:       Pack(odd),
			Env:        Pack(odd),
			Credential: &syscall.Credential{Uid: 1, Gid: 2, Groups: []uint32{3}},
			Umask:      new(0),
		}},
	}
	data, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	var got trip
	if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, sent) {
		t.Fatalf("sent %q and %#v, got %q and %#v, %v", sent.Request, sent.Response.Launch, got.Request, got.Response.Launch, err)
	}
	if list := Unpack(got.Request.Args[0]); !slices.Equal(list, odd) {
		t.Errorf("got %q, want %q", list, odd)
	}
}
