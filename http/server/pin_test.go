package server

import (
	"net/http"
	"testing"
)

func TestRankHeaderPinsEveryGeneratingRoute(t *testing.T) {
	f := serve(t, func(s *setup) { s.server.Engines = 4 })
	for path, members := range map[string]string{
		chatPath: hello, textPath: `"prompt":"Hello"`, "/v1/responses": `"input":"Hello"`, "/v1/messages": hello + `,"max_tokens":9`,
	} {
		for header, want := range map[string]int{"0": 0, " 3 ": 3, "+02": 2, "1, 1": 1} {
			f.post(path, members, rankHeader, header).has(http.StatusOK)
			if got := f.engine.last().Engine; got == nil || *got != want {
				t.Errorf("%s with the header %q was pinned to %v", path, header, got)
			}
		}
		f.post(path, members, rankHeader, "").has(http.StatusOK)
		equal(t, path+" with an empty header is free", f.engine.last().Engine, nil)
		for _, header := range []string{"4", "-1", "one", "1.5", "0,1", "99999999999999999999"} {
			f.post(path, members, rankHeader, header).mentions(http.StatusBadRequest, "0 to 3")
		}
	}
}

func TestOneEngineHasOnlyRankZero(t *testing.T) {
	f := serve(t)
	f.post(chatPath, hello, rankHeader, "0").has(http.StatusOK)
	f.post(chatPath, hello, rankHeader, "1").mentions(http.StatusBadRequest, "use 0, or leave it out")
}
