package server

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/labstack/echo/v4"

	"troupe/messages"
)

func TestProbesFollowTheEngine(t *testing.T) {
	f := serve(t, func(s *setup) { s.closed = true })
	f.get("/health").has(http.StatusServiceUnavailable)
	f.post(chatPath, hello).mentions(http.StatusServiceUnavailable, "loading")
	f.get("/debug/state").expect("epoch", "7")
	f.get("/version").expect("version", `"1.0"`)

	f.Open(contextTokens)
	f.get("/ready").has(http.StatusOK)
	f.engine.change(func(e *scriptedEngine) { e.notReady = true })
	f.get("/ready").has(http.StatusServiceUnavailable)
	f.get("/health").has(http.StatusOK)
	f.post("/ping", "").has(http.StatusOK)
	f.get("/nowhere").mentions(http.StatusNotFound, "/nowhere")
	f.get(chatPath).mentions(http.StatusMethodNotAllowed, "POST")
}

func TestOperatorRoutesNeedTheirSwitch(t *testing.T) {
	off := serve(t)
	off.post("/debug/fault", `"target":"device"`).mentions(http.StatusNotFound, "--enable-fault-injection")
	off.post("/reset_prefix_cache", "").mentions(http.StatusNotFound, "VLLM_SERVER_DEV_MODE")

	on := serve(t, func(s *setup) { s.server.FaultInjection, s.server.DevMode = true, true })
	on.post("/reset_prefix_cache", "").has(http.StatusOK)
	on.post("/debug/fault", `"target":"moon"`).mentions(http.StatusBadRequest, "block-group")
	on.post("/debug/fault", `"target":"device"`).has(http.StatusOK)
	equal(t, "faults", len(on.engine.faults), 1)
	equal(t, "the fault", on.engine.faults[0], messages.Fault{Target: messages.FaultDevice})
	on.post("/debug/fault", `"target":"device","engine":0`).expect("engine", "0")
	on.post("/debug/fault", `"target":"device","engine":1`).has(http.StatusBadRequest)
}

func TestRefusalsOfTheEngine(t *testing.T) {
	for refusal, status := range map[error]int{
		messages.ErrTooLong:    http.StatusBadRequest,
		messages.ErrOverloaded: http.StatusTooManyRequests,
		messages.ErrStopping:   http.StatusServiceUnavailable,
	} {
		f := serve(t)
		f.engine.change(func(e *scriptedEngine) { e.accepts, e.refusal = 1, fmt.Errorf("%w: do this", refusal) })
		r := f.post(chatPath, hello+`,"n":2,"stream":true`).mentions(status, "do this")
		equal(t, "Retry-After", r.header.Get("Retry-After") != "", status != http.StatusBadRequest)
		equal(t, "choices left running", f.engine.live(), 0)
	}
}

func TestLeavingCancelsEveryChoice(t *testing.T) {
	f := serve(t).says("12")
	for _, streamed := range []string{"false", "true"} {
		ctx, leave := context.WithCancel(context.Background())
		go func() { _, _ = f.open(ctx, http.MethodPost, chatPath, `{`+hello+`,"n":2,"stream":`+streamed+`}`) }()
		f.await("two choices", func() bool { return f.engine.live() == 2 })
		f.get("/load").expect("server_load", "1")
		leave()
		f.await("their cancellation", func() bool { return f.engine.live() == 0 && f.load.Load() == 0 })
	}
}

// send leaves the connection open.
func (f *fixture) send(text string) net.Conn {
	conn := must(net.Dial("tcp", strings.TrimPrefix(f.url, "http://")))
	f.t.Cleanup(func() { _ = conn.Close() })
	must(io.WriteString(conn, text))
	return conn
}

func (f *fixture) sendRaw(path string, length int, body string) net.Conn {
	return f.send(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", path, length, body))
}

func TestASilentConnectionIsClosed(t *testing.T) {
	f := serve(t, func(s *setup) { s.timeout = 200 * time.Millisecond })
	const head = "GET /health HTTP/1.1\r\nHost: a\r\n"
	for conn, answered := range map[net.Conn]bool{f.send(""): false, f.send(head): false, f.send(head + "\r\n"): true} {
		equal(t, "setting a deadline", conn.SetReadDeadline(time.Now().Add(20*time.Second)), nil)
		answer, err := io.ReadAll(conn)
		equal(t, "the end of the connection", err, nil)
		equal(t, "answered", strings.HasPrefix(string(answer), "HTTP/1.1 200"), answered)
	}
}

func TestAStalledClientIsDropped(t *testing.T) {
	const stall = 200 * time.Millisecond
	f := serve(t, func(s *setup) { s.timeout = stall }).says("1")
	if answer := string(must(io.ReadAll(f.sendRaw(chatPath, 100, "{")))); !strings.HasPrefix(answer, "HTTP/1.1 408") {
		t.Errorf("half a body got %q", answer)
	}

	body := `{` + hello + `,"stream":true,"n":16,"logprobs":true,"top_logprobs":20}`
	waiting := f.sendRaw(chatPath, len(body), body)
	f.await("the choices", func() bool { return f.engine.live() == 16 })
	time.Sleep(2 * stall)
	equal(t, "choices that only wait for the engine", f.engine.live(), 16)

	f.engine.change(func(e *scriptedEngine) { e.repeats = true })
	f.sendRaw(chatPath, len(body), body)
	f.await("the client that does not read to be dropped", func() (dropped bool) {
		f.engine.change(func(e *scriptedEngine) { dropped = len(e.streams) == 32 && e.streams[31].cancelled.Err() != nil })
		return dropped
	})
	_ = waiting.Close()
}

func TestAPanicStaysWithItsRequest(t *testing.T) {
	f := serve(t)
	working := *f.service.Load()
	broken, model := working, *working.Model
	broken.Model = &model
	// Writing logprobs without a tokenizer panics.
	broken.Submit = func(request []messages.Request) ([]messages.Stream, error) {
		model.Tokenizer = nil
		return working.Submit(request)
	}
	f.service.Store(&broken)

	model.Tokenizer = working.Tokenizer
	f.post(textPath, `"prompt":"a","logprobs":1,"stream":true`).expect("#", "2", "0.error.code", "500", "1", `"DONE"`)
	model.Tokenizer = working.Tokenizer
	r := f.post(textPath, `"prompt":"a","logprobs":1`).mentions(http.StatusInternalServerError, "X-Trace-Id")
	equal(t, "logged", strings.Contains(f.log.String(), `panicked" trace_id=`+r.header.Get(traceIDHeader)), true)

	f.service.Store(&working)
	f.post(chatPath, hello).has(http.StatusOK)
}

func TestAnIDInTheBodyGoesBeforeOneThatTheServerMade(t *testing.T) {
	f := serve(t, func(s *setup) { s.server.RequestIDHeaders = true })
	f.post(chatPath, hello+`,"request_id":"b"`).expect("id", `"chatcmpl-b"`)
	f.post(chatPath, hello+`,"request_id":"b"`, "X-Request-Id", "a").expect("id", `"chatcmpl-a"`)
}

func TestTraceIDIsInTheHeaderAndTheLogButTextIsNot(t *testing.T) {
	f := serve(t, func(s *setup) { s.server.AccessLog, s.server.LogRequests, s.server.RequestIDHeaders = true, true, true })
	const traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	r := f.post(chatPath, hello, "traceparent", "00-"+traceID+"-"+parentID+"-01", "tracestate", "a=b")
	equal(t, "header", r.header.Get(traceIDHeader), traceID)
	equal(t, "id", r.at("id").Str, "chatcmpl-"+r.header.Get("X-Request-Id"))
	trace := f.engine.last().Trace
	equal(t, "parent", fmt.Sprintf("%x %v %s", trace.ParentID, trace.ParentSampled, trace.State), parentID+" true a=b")

	r = f.post(chatPath, hello, "traceparent", "nonsense")
	trace = f.engine.last().Trace
	equal(t, "a new trace", r.header.Get(traceIDHeader), hex.EncodeToString(trace.TraceID[:]))
	f.post(chatPath, `"messages":"Hello"`).has(http.StatusBadRequest)
	f.await("the log", func() bool { return strings.Contains(f.log.String(), "status=400") })
	if log := f.log.String(); strings.Count(log, traceID) != 2 || strings.Contains(log, "Hello") || strings.Contains(log, "there") {
		t.Errorf("the log is\n%s", log)
	}
}

func TestKeysGuardAllButProbes(t *testing.T) {
	f := serve(t, func(s *setup) { s.server.APIKeys, s.server.RootPath = []string{"one", "two"}, "/llm/" })
	for _, prefix := range []string{"", "/llm"} {
		for _, path := range []string{"/health", "/ready", "/ping", "/version", "/load", "/metrics"} {
			f.get(prefix + path).has(http.StatusOK)
		}
		f.get(prefix + "/debug").has(http.StatusUnauthorized)
		for _, route := range f.http.Handler.(*echo.Echo).Routes() {
			if r := f.do(route.Method, prefix+route.Path, "", "Authorization", "Bearer on"); !slices.Contains(openRoutes, route.Path) {
				r.has(http.StatusUnauthorized)
			}
		}
		f.post(prefix+chatPath, hello, "Authorization", "bearer two").has(http.StatusOK)
	}
	f.get("/v1/models", "X-Api-Key", "one").has(http.StatusOK)
	equal(t, "body", f.get("/debug/state").text, `{"error":"Unauthorized"}`)
	equal(t, "the page asks for the key", strings.Contains(f.get("/debug/").text, "<html"), true)
	f.do(http.MethodOptions, chatPath, "", "Origin", "https://a.example", "Access-Control-Request-Method", "POST").has(http.StatusNoContent)
}

func TestRootPathThatLooksLikeARoute(t *testing.T) {
	f := serve(t, func(s *setup) { s.server.RootPath = "/v1" })
	f.get("/v1/models").has(http.StatusOK)
	f.get("/v1/v1/models").has(http.StatusOK)
}

func TestCORS(t *testing.T) {
	allowed := func(f *fixture, origin string) string {
		return f.get("/v1/models", "Origin", origin).header.Get("Access-Control-Allow-Origin")
	}
	equal(t, "default", allowed(serve(t), "https://a.example"), "*")
	equal(t, "none", allowed(serve(t, func(s *setup) { s.server.CORS.Origins = []string{} }), "https://a.example"), "")
	f := serve(t, func(s *setup) { s.server.CORS.Origins = []string{"https://a.example"} })
	equal(t, "listed", allowed(f, "https://a.example"), "https://a.example")
	equal(t, "not listed", allowed(f, "https://b.example"), "")
}

func TestUnixSocketReplacesOnlyAnAbandonedFile(t *testing.T) {
	config := ListenConfig{UDS: filepath.Join(t.TempDir(), "s")}
	old := must(Listen(config)).(*net.UnixListener)
	if _, err := Listen(config); err == nil {
		t.Fatal("took a socket that is in use")
	}
	old.SetUnlinkOnClose(false)
	_ = old.Close()

	serve(t, func(s *setup) { s.listen = config })
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", config.UDS)
	}}}
	equal(t, "status", must(client.Head("http://troupe/health")).StatusCode, http.StatusOK)
}

func TestTLSWithClientCertificates(t *testing.T) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	self := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	both := append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, self, self, key.Public(), key))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...)
	path := filepath.Join(t.TempDir(), "both.pem")
	if err := os.WriteFile(path, both, 0o600); err != nil {
		t.Fatal(err)
	}
	f := serve(t, func(s *setup) { s.listen.CertFile, s.listen.CAFile, s.listen.CertReqs = path, path, 2 })

	for _, certificates := range [][]tls.Certificate{nil, {must(tls.X509KeyPair(both, both))}} {
		config := &tls.Config{RootCAs: must(readAuthorities(path)), Certificates: certificates}
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config}}
		_, err := client.Head(strings.Replace(f.url, "http", "https", 1) + "/health")
		equal(t, fmt.Sprintf("served (%v)", err), err == nil, certificates != nil)
	}
	answer := must(http.ReadResponse(bufio.NewReader(f.send("GET /health HTTP/1.1\r\nHost: a\r\n\r\n")), nil))
	equal(t, "plain HTTP is told why", strings.Contains(string(must(io.ReadAll(answer.Body))), "to an HTTPS server"), true)
}

func TestBadSettingsNameTheirFlag(t *testing.T) {
	for flag, change := range map[string]func(*ModelConfig){
		"--reasoning-parser":             func(c *ModelConfig) { c.ReasoningParser = "other" },
		"--tool-call-parser":             func(c *ModelConfig) { c.ToolCallParser = "" },
		"--chat-template":                func(c *ModelConfig) { c.ChatTemplate = "missing.jinja" },
		"--default-chat-template-kwargs": func(c *ModelConfig) { c.DefaultChatTemplateKwargs = "[]" },
		"--generation-config":            func(c *ModelConfig) { c.GenerationConfig = t.TempDir() },
		"--override-generation-config":   func(c *ModelConfig) { c.OverrideGenerationConfig = `{"top_p":2}` },
	} {
		config := miniConfig()
		change(&config)
		if _, err := LoadModel(config); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
	taken := must(Listen(ListenConfig{Host: "127.0.0.1"}))
	defer func() { _ = taken.Close() }()
	if _, err := Listen(ListenConfig{Host: "127.0.0.1", Port: taken.Addr().(*net.TCPAddr).Port}); err == nil || !strings.Contains(err.Error(), "--port") {
		t.Errorf("a port in use: got %v", err)
	}
}
