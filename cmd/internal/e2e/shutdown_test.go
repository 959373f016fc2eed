package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// upload is a request of which the last byte has not been sent.
type upload struct {
	// conn is its connection.
	conn net.Conn
	// rest is the byte.
	rest string
}

func beginUpload(t *testing.T, network, address string, request body) upload {
	t.Helper()
	conn, err := net.Dial(network, address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	content := request.String()
	last := len(content) - 1
	_, err = fmt.Fprintf(conn, "POST /v1/chat/completions HTTP/1.1\r\nHost: troupe\r\nContent-Length: %d\r\n\r\n%s", len(content), content[:last])
	must(t, err)
	return upload{conn, content[last:]}
}

func (u upload) finish() { _, _ = io.WriteString(u.conn, u.rest) } // The reply shows how it went.

// reply reads the whole answer.
func (u upload) reply() (status int, text string, err error) {
	response, err := http.ReadResponse(bufio.NewReader(u.conn), nil)
	if err != nil {
		return 0, "", err
	}
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// unfinished is one request in each stage that lies outside the engine.
type unfinished struct {
	*process
	// stream and whole have been generated, but their clients have read nothing.
	stream, whole upload
	// uploading lacks its last byte.
	uploading upload
	// fetching waits for its image.
	fetching upload
	// sendImage is closed to end that wait.
	sendImage chan struct{}
}

// startUnfinished uses a Unix socket, whose small buffer a reply soon fills.
func startUnfinished(t *testing.T, flags ...string) *unfinished {
	u := &unfinished{sendImage: make(chan struct{})}
	asked := make(chan struct{}, 1)
	images := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		select {
		case <-u.sendImage:
			_ = png.Encode(w, image.NewGray(image.Rect(0, 0, 64, 64)))
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(images.Close)
	socket := filepath.Join(t.TempDir(), "s")
	u.process = launch(t, nil, serveArgs(miniModel, append(flags, "--uds="+socket, "--max-logprobs=500", "--allowed-media-domains=127.0.0.1")...)...)
	u.await("the server is ready", func() bool { return strings.Contains(u.log(), "msg=ready") })
	client := http.Client{Transport: &http.Transport{Dial: func(string, string) (net.Conn, error) { return net.Dial("unix", socket) }}}
	get := func(path string) string {
		response, err := client.Get("http://troupe" + path)
		must(t, err)
		defer func() { _ = response.Body.Close() }()
		data, err := io.ReadAll(response.Body)
		must(t, err)
		return string(data)
	}

	large := story(1, 60).with(body{"logprobs": true, "top_logprobs": 500})
	u.stream = beginUpload(t, "unix", socket, large.with(body{"stream": true}))
	u.whole = beginUpload(t, "unix", socket, large.with(body{"stream": false, "stream_options": nil}))
	u.stream.finish()
	u.whole.finish()
	twoDone := regexp.MustCompile(`vllm:request_success_total\{[^}]*"length"[^}]*\} 2\n`)
	u.await("both are generated", func() bool { return twoDone.MatchString(get("/metrics")) })

	short := body{"max_tokens": 2, "stream": false, "stream_options": nil}
	u.uploading = beginUpload(t, "unix", socket, ask("Hello").with(short))
	picture := []body{{"type": "image_url", "image_url": body{"url": images.URL}}}
	u.fetching = beginUpload(t, "unix", socket, short.with(body{"messages": []body{{"role": "user", "content": picture}}}))
	u.fetching.finish()
	u.await("all four are open", func() bool { return len(asked) > 0 && strings.Contains(get("/load"), ":4}") })
	return u
}

func TestShutdownLetsEveryReplyFinish(t *testing.T) {
	t.Parallel()
	u := startUnfinished(t, "--shutdown-timeout=600")
	u.signal(syscall.SIGTERM)
	u.await("the drain begins", func() bool { return strings.Contains(u.log(), "msg=stopping") })
	// The clients are slower than the grace that follows a drain.
	time.Sleep(2500 * time.Millisecond)
	u.uploading.finish()
	close(u.sendImage)

	if _, text, err := u.stream.reply(); err != nil || !strings.HasSuffix(text, "data: [DONE]\n\n") || strings.Contains(text, `"error":`) {
		t.Errorf("the stream ends with %q, %v", text[max(0, len(text)-100):], err)
	}
	for name, request := range map[string]upload{"whole": u.whole, "uploading": u.uploading, "fetching": u.fetching} {
		if status, text, err := request.reply(); status != http.StatusOK || err != nil || !json.Valid([]byte(text)) {
			t.Errorf("%s: status %d, %v: %.200s", name, status, err, text)
		}
	}
	if code := u.wait(); code != 0 || strings.Contains(u.log(), "cut requests short") {
		t.Errorf("exit code %d, or the log tells of a cut", code)
	}
}

func TestShutdownAnswersOrCountsWhatItCuts(t *testing.T) {
	t.Parallel()
	u := startUnfinished(t)
	u.signal(syscall.SIGTERM)
	for name, request := range map[string]upload{"uploading": u.uploading, "fetching": u.fetching} {
		if status, text, err := request.reply(); status != http.StatusServiceUnavailable || !strings.Contains(text, "stopping") {
			t.Errorf("%s: status %d, %v: %.200s", name, status, err, text)
		}
	}
	if code := u.wait(); code != 0 || !strings.Contains(u.log(), "requests=4 closed_unread=2") {
		t.Errorf("exit code %d, or the log does not count four requests", code)
	}
	if aborted := regexp.MustCompile(`outcome=aborted .*reason="the server is stopping"`).FindAllString(u.log(), -1); len(aborted) != 4 {
		t.Errorf("the log closes %d requests as aborted, want 4", len(aborted))
	}
	for name, request := range map[string]upload{"stream": u.stream, "whole": u.whole} {
		if _, _, err := request.reply(); err == nil {
			t.Errorf("%s was cut, and yet looks complete", name)
		}
	}
}

func TestShutdownWaitsForAReplyInTheSendBuffer(t *testing.T) {
	t.Parallel()
	s := start(t, "--shutdown-timeout=600", "--max-logprobs=500")
	// The reply is too large for this client's buffer, and small enough for the server's.
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(socket uintptr) { _ = syscall.SetsockoptInt(int(socket), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 1) })
	}}
	client := http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}
	request := story(1, 1).with(body{"logprobs": true, "top_logprobs": 500})
	response, err := client.Post(s.url+"/v1/chat/completions", "application/json", strings.NewReader(request.String()))
	must(t, err)
	defer func() { _ = response.Body.Close() }()

	s.signal(syscall.SIGTERM)
	time.Sleep(2 * time.Second)
	if !s.running() {
		t.Error("the server exited before its reply was delivered")
	}
	if data, err := io.ReadAll(response.Body); err != nil || !json.Valid(data) || s.wait() != 0 {
		t.Errorf("got %d bytes and %v, or the exit code is not 0", len(data), err)
	}
}
