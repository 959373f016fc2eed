package kvevents

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachEngineHasSocketsOfItsOwn(t *testing.T) {
	for text, want := range map[string]string{
		"tcp://*:5557": ":5559", "tcp://router:5557": "router:5559", "tcp://[::]:5557": "[::]:5559",
		"tcp://*:0": ":0", "ipc://events": "events_dp2",
	} {
		if got, err := endpointFor(text, 2); err != nil || got.address != want {
			t.Errorf("engine 2 has %s at %q, want %q: %v", text, got.address, want, err)
		}
	}
}

func TestPortsMustLeaveRoomForEveryEngine(t *testing.T) {
	for _, c := range []struct {
		events, replay string
		engines        int
		want           string
	}{
		{"tcp://*:5557", "tcp://*:5558", 1, "<nil>"},
		{"tcp://*:5557", "tcp://*:5558", 2, "at least 2 apart"},
		{"tcp://*:5557", "tcp://*:5559", 2, "<nil>"},
		{"tcp://router:5557", "tcp://*:5558", 2, "<nil>"},
		{"tcp://*:0", "tcp://*:0", 2, "<nil>"},
		{"tcp://*:65535", "", 2, "no port for engine 1"},
	} {
		err := Check(fmt.Sprintf(`{"enable_kv_cache_events": true, "endpoint": %q, "replay_endpoint": %q}`, c.events, c.replay), c.engines)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}
