package control

import (
	"encoding/json"
	"reflect"
	"syscall"
	"testing"
)

func TestAnyBytesSurviveTheTrip(t *testing.T) {
	odd := []string{"", "plain", "caf\xe9", "\xff\x00\n\"\\<\u2028\ufffd", `{"base64":"QQ=="}`}
	type trip struct {
		Request  Request
		Response Response
	}
	sent := trip{Request{"run", odd}, Response{Launch: &Launch{"/bin/\xe9", odd, odd, "/\xfe", &syscall.Credential{Uid: 1, Gid: 2, Groups: []uint32{3}}, new(0)}}}
	data, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	var got trip
	if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("sent %q and %#v, got %q and %#v, %v", sent.Request, sent.Response.Launch, got.Request, got.Response.Launch, err)
	}
}
