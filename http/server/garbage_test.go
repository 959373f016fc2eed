package server

import "testing"

func TestGarbageIsBoundedHoweverMuchIsLive(t *testing.T) {
	const garbageMiB = 192
	for _, c := range []struct {
		name                   string
		usual, liveMiB, wanted int
	}{
		{"before the first collection", 100, 0, 100},
		{"a small heap", 100, 100, 100},
		{"a large image", 100, 640, 30},
		{"over every plan", 100, 4000, leastGCPercent},
		{"a lower GOGC", 20, 640, 20},
		{"GOGC=off", -1, 640, -1},
	} {
		equal(t, c.name, gcPercent(c.usual, c.liveMiB<<20, garbageMiB<<20), c.wanted)
	}
}
