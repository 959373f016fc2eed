package hub

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// testPieceBytes cuts the first shard into 40 pieces.
const testPieceBytes = 3000

func (m *mockHub) clientOfPieces(t *testing.T) *Client {
	c := m.client(t)
	c.pieceBytes = testPieceBytes
	return c
}

func TestLargeFileComesOverSeveralConnections(t *testing.T) {
	m := newMockHub(t)
	delete(m.files, "model-2.safetensors")
	m.files[indexFile] = `{"weight_map": {"a": "model-1.safetensors"}}`
	// No piece is answered until as many as may be are asked for at once.
	var asked atomic.Int64
	together := make(chan struct{})
	m.answer(parallelPieces, getShard, func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) == parallelPieces {
			close(together)
		}
		select {
		case <-together:
		case <-r.Context().Done():
		}
		m.sendShard(w, r)
	})
	c := m.clientOfPieces(t)
	var done, total int64
	c.Progress = func(d, t int64) { done, total = d, t }
	expectModel(t, m, c, "")
	if pieces, atHub := m.count("storage GET", firstShard), m.count("hub GET", firstShard); pieces != 40 || atHub > parallelPieces {
		t.Errorf("%d requests went to the storage and %d to the hub", pieces, atHub)
	}
	if done != total || m.count("storage", "Bearer") > 0 {
		t.Errorf("progress ended at %d of %d, after %q", done, total, m.seen)
	}
}

func (m *mockHub) sendShard(w http.ResponseWriter, r *http.Request) {
	r.SetPathValue("name", firstShard)
	m.content(w, r)
}

// answerPiece makes handler answer the requests for the piece at offset, so many times.
func (m *mockHub) answerPiece(times int64, offset int, handler http.HandlerFunc) {
	var seen atomic.Int64
	m.answer(always, getShard, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Range"), fmt.Sprintf("bytes=%d-", offset)) && seen.Add(1) <= times {
			handler(w, r)
		} else {
			m.sendShard(w, r)
		}
	})
}

func TestPiecesOutlastFaults(t *testing.T) {
	const offset = 30 * testPieceBytes
	for name, fault := range map[string]func(m *mockHub){
		"expired address": func(m *mockHub) { m.answerPiece(1, offset, status(http.StatusForbidden)) },
		"busy storage":    func(m *mockHub) { m.answerPiece(2, offset, status(http.StatusServiceUnavailable)) },
		"cut piece": func(m *mockHub) {
			m.answerPiece(always, offset, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/*", offset, offset+testPieceBytes-1))
				w.WriteHeader(http.StatusPartialContent)
				_, _ = io.WriteString(w, m.files[firstShard][offset:offset+100])
			})
		},
		"no ranges": func(m *mockHub) {
			m.answer(always, getShard, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, m.files[firstShard]) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMockHub(t)
			fault(m)
			expectModel(t, m, m.clientOfPieces(t), "")
		})
	}
}

func TestFailedPieceLeavesAPrefixToResumeFrom(t *testing.T) {
	const offset = 20 * testPieceBytes
	m := newMockHub(t)
	m.answerPiece(always, offset, status(http.StatusBadGateway))
	c := m.clientOfPieces(t)
	expectError(t, c, testRepo, "", "502")
	left, _ := os.ReadFile(filepath.Join(c.CacheDir, "models--org--model", "blobs", m.etag(firstShard)+".incomplete"))
	if string(left) != m.files[firstShard][:offset] {
		t.Errorf("%d bytes were left, want the first %d", len(left), offset)
	}
	m.answer(0, "", nil)
	expectModel(t, m, c, "")
	if firsts := m.count("storage", firstShard, "bytes=0-"); firsts != 1 || !c.pieces.TryAcquire(parallelPieces) {
		t.Errorf("the first piece was fetched %d times, or a piece is still held", firsts)
	}
}
