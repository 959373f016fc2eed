package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	testRepo   = "org/model"
	testCommit = "0123456789abcdef0123456789abcdef01234567"
	firstShard = "model-1.safetensors"
)

// mockHub is a hub and, on another port, the storage that it redirects to.
type mockHub struct {
	hub, storage *httptest.Server
	files        map[string]string
	// listsNoSizes makes it a mirror whose listing has names alone.
	listsNoSizes bool

	mutex sync.Mutex
	// seen has a line for each request: server, method, path, range and token.
	seen []string
	// intercept may answer a request itself.
	intercept func(w http.ResponseWriter, r *http.Request) bool
}

func newMockHub(t *testing.T) *mockHub {
	m := &mockHub{files: map[string]string{
		"config.json":              `{"model_type": "x"}`,
		"tokenizer.json":           `{}`,
		indexFile:                  `{"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}`,
		firstShard:                 strings.Repeat("first shard ", 10_000),
		"model-2.safetensors":      strings.Repeat("second shard ", 10_000),
		"consolidated.safetensors": "not in the index",
	}}
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/"+testRepo+"/revision/{revision}", m.list)
	routes.HandleFunc("/"+testRepo+"/resolve/{revision}/{name}", m.resolve)
	routes.HandleFunc("/moved/{name}", m.content)
	m.hub, m.storage = m.serve(t, "hub", routes), m.serve(t, "storage", routes)
	return m
}

func (m *mockHub) serve(t *testing.T, name string, routes http.Handler) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mutex.Lock()
		m.seen = append(m.seen, strings.Join([]string{name, r.Method, r.URL.Path, r.Header.Get("Range"), r.Header.Get("Authorization")}, " "))
		intercept := m.intercept
		m.mutex.Unlock()
		if intercept == nil || !intercept(w, r) {
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func (m *mockHub) list(w http.ResponseWriter, r *http.Request) {
	if !strings.Contains("main refs/pr/1 "+testCommit, r.PathValue("revision")) {
		w.Header().Set("X-Error-Code", "RevisionNotFound")
		w.WriteHeader(http.StatusNotFound)
		return
	}
	var siblings []listedFile
	for name, content := range m.files {
		listed := listedFile{Name: name}
		if r.URL.Query().Get("blobs") != "" && !m.listsNoSizes {
			listed.Bytes = int64(len(content))
		}
		siblings = append(siblings, listed)
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"sha": testCommit, "siblings": siblings})
}

// resolve sends a large file's reader to the storage, and a small one's to
// another path of the hub, as the real one does.
func (m *mockHub) resolve(w http.ResponseWriter, r *http.Request) {
	name, host := r.PathValue("name"), ""
	if strings.HasSuffix(name, ".safetensors") {
		host = m.storage.URL
		w.Header().Set("X-Linked-Etag", `"`+m.etag(name)+`"`)
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(m.files[name])))
	}
	http.Redirect(w, r, host+"/moved/"+name, http.StatusFound)
}

func (m *mockHub) content(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	w.Header().Set("ETag", `W/"`+m.etag(name)+`"`)
	if strings.HasSuffix(name, ".safetensors") {
		w.Header().Set("ETag", `"of-the-storage"`)
	}
	http.ServeContent(w, r, name, time.Time{}, strings.NewReader(m.files[name]))
}

func (m *mockHub) etag(name string) string {
	content := m.files[name]
	if strings.HasSuffix(name, ".safetensors") {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	}
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
}

// answer makes handler answer the next so many requests whose path has part.
func (m *mockHub) answer(times int, part string, handler http.HandlerFunc) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		m.mutex.Lock()
		mine := times > 0 && strings.Contains(r.Method+" "+r.URL.Path, part)
		if mine {
			times--
		}
		m.mutex.Unlock()
		if mine {
			handler(w, r)
		}
		return mine
	}
}

// count returns how many requests so far had every part in their line.
func (m *mockHub) count(parts ...string) (count int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
next:
	for _, line := range m.seen {
		for _, part := range parts {
			if !strings.Contains(line, part) {
				continue next
			}
		}
		count++
	}
	return count
}

func (m *mockHub) client(t *testing.T) *Client {
	environment := map[string]string{"HF_ENDPOINT": m.hub.URL + "/", "HF_HOME": t.TempDir(), "HF_TOKEN": "secret\r\n"}
	c := FromEnvironment(func(name string) string { return environment[name] }, "", "")
	c.Logger, c.firstPause = slog.New(slog.DiscardHandler), time.Millisecond
	return c
}
