package hub

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	always   = 1 << 30
	getShard = "GET /moved/" + firstShard
)

// fetchWhole takes both steps of a start, and returns the folder.
func fetchWhole(t *testing.T, c *Client, name, revision string) (string, error) {
	snapshot, err := c.Find(t.Context(), name, revision, Weights)
	if err != nil {
		return "", err
	}
	return snapshot.FetchWeights(t.Context())
}

// expectModel fetches the model and compares each needed file with the hub's.
func expectModel(t *testing.T, m *mockHub, c *Client, revision string) string {
	t.Helper()
	folder, err := fetchWhole(t, c, testRepo, revision)
	if err != nil {
		t.Error(err)
		return ""
	}
	for name, want := range m.files {
		got, err := os.ReadFile(filepath.Join(folder, name))
		if needed := name != "consolidated.safetensors"; needed != (err == nil) || needed && string(got) != want {
			t.Errorf("%s has %d bytes of %d: %v", name, len(got), len(want), err)
		}
	}
	return folder
}

func expectError(t *testing.T, c *Client, name, revision, want string) {
	t.Helper()
	if _, err := fetchWhole(t, c, name, revision); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func status(code int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(code)
	}
}

// cutAfter sends the start of the first shard, and then calls stall.
func (m *mockHub) cutAfter(bytes int, stall func(*http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(m.files[firstShard])))
		_, _ = io.WriteString(w, m.files[firstShard][:bytes])
		_ = http.NewResponseController(w).Flush()
		stall(r)
	}
}

func TestDownloadMakesTheStandardCache(t *testing.T) {
	m := newMockHub(t)
	c := m.client(t)
	var done, total int64
	c.Progress = func(d, t int64) { done, total = d, t }
	folder := expectModel(t, m, c, "")

	root := filepath.Join(c.CacheDir, "models--org--model")
	ref, _ := os.ReadFile(filepath.Join(root, "refs", "main"))
	target, _ := os.Readlink(filepath.Join(folder, firstShard))
	if folder != filepath.Join(root, "snapshots", testCommit) || string(ref) != testCommit || target != "../../blobs/"+m.etag(firstShard) {
		t.Errorf("folder %s, ref %q, link %s", folder, ref, target)
	}
	if done != total || total != 250_000 {
		t.Errorf("progress ended at %d of %d", done, total)
	}
	if m.count("hub") != m.count("hub", "Bearer secret") || m.count("storage") != 2 || m.count("storage", "Bearer") > 0 {
		t.Errorf("the token must go to the hub alone: %q", m.seen)
	}

	before := m.count("")
	expectModel(t, m, c, "")
	expectModel(t, m, c, "refs/pr/1")
	if asked := m.count("") - before; asked != 2 {
		t.Errorf("two cached runs made %d requests", asked)
	}
}

func TestFindFetchesNoWeight(t *testing.T) {
	m := newMockHub(t)
	for _, want := range []Want{Settings, Weights} {
		found, err := m.client(t).Find(t.Context(), testRepo+"/", "", want)
		if err != nil || !exists(filepath.Join(found.Folder, "config.json")) {
			t.Fatal(found.Folder, err)
		}
	}
	if m.count("model-1") > 0 {
		t.Error("a shard was asked for")
	}
}

func TestCutOrSilentConnectionResumes(t *testing.T) {
	for _, stall := range []func(*http.Request){func(*http.Request) {}, func(r *http.Request) { <-r.Context().Done() }} {
		m := newMockHub(t)
		m.answer(1, getShard, m.cutAfter(5000, stall))
		c := m.client(t)
		c.silence = time.Second
		expectModel(t, m, c, "")
		if m.count("storage", "bytes=5000-") != 1 {
			t.Errorf("it did not resume: %q", m.seen)
		}
	}
}

func TestLaterRunResumes(t *testing.T) {
	m := newMockHub(t)
	c := m.client(t)
	// This server also ignores Range, so each attempt begins again and gets no further.
	m.answer(always, getShard, m.cutAfter(5000, func(*http.Request) {}))
	expectError(t, c, testRepo, "", "try again")
	m.answer(0, "", nil)
	before := m.count("storage", firstShard, "bytes=5000-")
	expectModel(t, m, c, "")
	if m.count("storage", firstShard, "bytes=5000-") != before+1 {
		t.Errorf("it did not resume: %q", m.seen)
	}
}

func TestWrongChecksumNeverEntersTheCache(t *testing.T) {
	for _, name := range []string{firstShard, "config.json"} {
		m := newMockHub(t)
		c := m.client(t)
		spoiled := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, strings.ToUpper(m.files[name])) }
		m.answer(always, "GET /moved/"+name, spoiled)
		expectError(t, c, testRepo, "", name+": its checksum is wrong")
		if left, _ := filepath.Glob(filepath.Join(c.CacheDir, "*", "blobs", m.etag(name)+"*")); left != nil {
			t.Errorf("left %v", left)
		}
		m.answer(1, "GET /moved/"+name, spoiled)
		expectModel(t, m, c, "")
	}
}

func TestRateLimitIsWaitedOut(t *testing.T) {
	for header, value := range map[string]string{"Retry-After": "1", "RateLimit": `"api";r=0;t=1`} {
		m := newMockHub(t)
		m.answer(1, "/api/", status(http.StatusTooManyRequests, header, value))
		began := time.Now()
		expectModel(t, m, m.client(t), "")
		if time.Since(began) < time.Second {
			t.Errorf("%s was not obeyed", header)
		}
	}
}

func TestFetchWithoutWeightsLeavesTheOfflineCopy(t *testing.T) {
	for _, want := range []Want{Settings, Weights} {
		m := newMockHub(t)
		c := m.client(t)
		expectModel(t, m, c, "")
		m.answer(always, "/api/", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write([]byte(`{"sha": "` + strings.Repeat("f", 40) + `", "siblings": [{"rfilename": "config.json"}, {"rfilename": "model.safetensors"}]}`))
		})
		if found, err := c.Find(t.Context(), testRepo, "", want); err != nil || !strings.HasSuffix(found.Folder, "ffff") {
			t.Fatalf("got %s, %v; want the new commit", found.Folder, err)
		}
		c.Offline = true
		expectModel(t, m, c, "")
	}
}

func TestRefusalsNameTheFix(t *testing.T) {
	const head = "HEAD /" + testRepo
	for _, test := range []struct {
		part    string
		handler http.HandlerFunc
		want    string
	}{
		{head, status(http.StatusUnauthorized, "X-Error-Code", "GatedRepo"), "the model is gated: accept its licence"},
		{"/api/", status(http.StatusUnauthorized), "set HF_TOKEN"},
		{"/api/", status(http.StatusTooManyRequests), "limiting the rate"},
		{head, status(http.StatusFound, "Location", "config.json"), "redirects"},
		{head, status(http.StatusOK, "ETag", "../../outside", "Content-Length", "1"), "no usable size and etag"},
		{head, status(http.StatusOK, "ETag", "huge", "X-Linked-Size", "1000000000000000000"), "is full: free some space"},
	} {
		m := newMockHub(t)
		m.answer(always, test.part, test.handler)
		expectError(t, m.client(t), testRepo, "", test.want)
	}
	m := newMockHub(t)
	expectError(t, m.client(t), testRepo, "v9", "no revision v9")
	expectError(t, m.client(t), testRepo, "../x", "not a revision")
	expectError(t, m.client(t), "./no/such/folder", "", "neither a folder")
	expectError(t, m.client(t), "hub.go", "", "is a file")
	m.files[indexFile] = `{"weight_map": {"a": "../outside"}}`
	expectError(t, m.client(t), testRepo, "", "outside the model's folder")
	delete(m.files, indexFile)
	expectError(t, m.client(t), testRepo, "", "only safetensors")
}

func TestCacheServesOfflineAndWhenTheHubIsDown(t *testing.T) {
	m := newMockHub(t)
	c := m.client(t)
	c.Offline = true
	expectError(t, c, testRepo, "", "HF_HUB_OFFLINE")
	c.Offline = false
	folder := expectModel(t, m, c, "")
	m.answer(always, "", status(http.StatusBadGateway))
	expectModel(t, m, c, "")

	before := m.count("")
	c.Offline = true
	expectModel(t, m, c, testCommit)
	if err := os.Remove(filepath.Join(folder, firstShard)); err != nil {
		t.Fatal(err)
	}
	expectError(t, c, testRepo, "", "lacks "+firstShard)
	if m.count("") != before {
		t.Error("offline mode made a request")
	}
}

func TestTwoReadersDownloadOnce(t *testing.T) {
	m := newMockHub(t)
	c := m.client(t)
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() { expectModel(t, m, c, testCommit) })
	}
	readers.Wait()
	if gets := m.count("storage", firstShard); gets != 1 {
		t.Errorf("the shard was fetched %d times", gets)
	}
}

func TestEnvironment(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "token"), []byte("\uFEFFsaved\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	environment := map[string]string{"HOME": home, "HF_HOME": "~", "HF_HUB_OFFLINE": "ON"}
	getenv := func(name string) string { return environment[name] }
	if c := FromEnvironment(getenv, "", ""); c.Token != "saved" || c.CacheDir != home+"/hub" || !c.Offline {
		t.Errorf("got %+v", c)
	}
	environment = map[string]string{"HOME": home, "HF_TOKEN": "variable"}
	if c := FromEnvironment(getenv, "", "flag"); c.Token != "flag" || c.CacheDir != home+"/.cache/huggingface/hub" || c.Offline {
		t.Errorf("got %+v", c)
	}
}

func TestStaleIndexGivesWayToTheSingleFile(t *testing.T) {
	m := newMockHub(t)
	m.files = map[string]string{"config.json": "{}", indexFile: m.files[indexFile], singleFile: "all the weights"}
	c := m.client(t)
	for _, c.Offline = range []bool{false, true} {
		expectModel(t, m, c, "")
	}
}

func TestASecondWriterDoesNotSpoilABlob(t *testing.T) {
	m := newMockHub(t)
	c := m.client(t)
	partial := filepath.Join(c.CacheDir, "models--org--model", "blobs", m.etag(firstShard)+".incomplete")
	m.answer(1, getShard, m.cutAfter(5000, func(*http.Request) {
		for info, err := os.Stat(partial); err == nil && info.Size() < 5000; info, err = os.Stat(partial) {
			time.Sleep(time.Millisecond)
		}
		// This is a process that is further on, where the file system ignores locks.
		if err := os.WriteFile(partial, []byte(m.files[firstShard][:9000]), 0o666); err != nil {
			t.Error(err)
		}
	}))
	expectModel(t, m, c, "")
}
