package server

import (
	"net/http"
	"strconv"
	"strings"

	"troupe/http/internal/api/wire"
)

// rankHeader is vLLM's header that chooses a request's engine.
const rankHeader = "X-data-parallel-rank"

// readPin returns the engine that a request asks for, or nil if it leaves that to the server.
func readPin(header http.Header, engines int) (*int, error) {
	// A client and its proxy may both set the header. Then they must agree.
	var pin *int
	for word := range strings.SplitSeq(strings.Join(header.Values(rankHeader), ","), ",") {
		if word = strings.TrimSpace(word); word == "" {
			continue
		}
		rank, err := strconv.Atoi(word)
		if err != nil || rank < 0 || rank >= engines {
			return nil, wire.Invalid("", "the X-data-parallel-rank header is %.20q, which names no engine; use %s, or leave it out", word, validRanks(engines))
		}
		if pin != nil && *pin != rank {
			return nil, wire.Invalid("", "the X-data-parallel-rank header names both %d and %d; use only one of %s", *pin, rank, validRanks(engines))
		}
		pin = &rank
	}
	return pin, nil
}

func validRanks(engines int) string {
	switch engines {
	case 1:
		return "0"
	case 2:
		return "0 or 1"
	}
	return "0 to " + strconv.Itoa(engines-1)
}
