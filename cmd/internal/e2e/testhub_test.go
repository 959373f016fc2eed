package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// testHub serves the test model as the repository org/mini, and its drafter as
// org/mini-assistant.
type testHub struct {
	// env points a server at it, and at cache, which starts empty.
	env   []string
	cache string
	// listings counts the requests for a list of files, and weightRequests those for shards.
	listings, weightRequests atomic.Int64
	// release lets the requests for shards be answered, once it is closed.
	release chan struct{}
	// rangeRequests counts the requests for a part of a file.
	rangeRequests atomic.Int64
	// tokenRequests counts the requests that had a token. The hub refuses each, as if it had expired.
	tokenRequests atomic.Int64
	// commit is the digit that main's commit id repeats.
	commit atomic.Int32
}

func startHub(t *testing.T) *testHub { return startHubOf(t, miniModel) }

// startHubOf is startHub with another folder as org/mini.
func startHubOf(t *testing.T, model string) *testHub {
	h := &testHub{release: make(chan struct{}), cache: t.TempDir()}
	h.commit.Store('a')
	routes := http.NewServeMux()
	h.add(t, routes, "org/mini", model)
	h.add(t, routes, "org/mini-assistant", miniAssistant)
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			h.tokenRequests.Add(1)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(hub.Close)
	h.env = []string{"HF_ENDPOINT=" + hub.URL, "HF_HUB_CACHE=" + h.cache, "HF_HUB_OFFLINE=0", "HF_HOME=" + t.TempDir(),
		"HF_TOKEN=", "HF_HUB_DISABLE_IMPLICIT_TOKEN=", "HF_HUB_DISABLE_SYMLINKS="}
	return h
}

// add serves folder as a repository.
func (h *testHub) add(t *testing.T, routes *http.ServeMux, id, folder string) {
	entries, err := os.ReadDir(folder)
	must(t, err)
	var files []map[string]string
	for _, entry := range entries {
		files = append(files, map[string]string{"rfilename": entry.Name()})
	}
	routes.HandleFunc("/api/models/"+id+"/revision/main", func(w http.ResponseWriter, _ *http.Request) {
		h.listings.Add(1)
		_ = json.NewEncoder(w).Encode(body{"sha": strings.Repeat(string(h.commit.Load()), 40), "siblings": files})
	})
	routes.HandleFunc("/"+id+"/resolve/{commit}/{name}", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		if strings.HasSuffix(name, ".safetensors") {
			h.weightRequests.Add(1)
			select {
			case <-h.release:
			case <-r.Context().Done():
			}
		}
		if r.Header.Get("Range") != "" {
			h.rangeRequests.Add(1)
		}
		w.Header().Set("ETag", `"`+name+`"`)
		http.ServeFile(w, r, filepath.Join(folder, name))
	})
}

// blob returns where the cache keeps a file of org/mini.
func (h *testHub) blob(name string) string {
	return filepath.Join(h.cache, "models--org--mini", "blobs", name)
}
