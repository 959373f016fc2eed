package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"troupe/messages"
)

// halfABody sends a request whose body stops short.
func (f *fixture) halfABody() net.Conn {
	conn := must(net.Dial("tcp", strings.TrimPrefix(f.url, "http://")))
	must(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: troupe\r\nContent-Length: 100\r\n\r\n{", chatPath))
	return conn
}

func TestARefusalsReasonSaysWhatWasWrongAndQuotesNothing(t *testing.T) {
	for request, want := range map[string]string{
		hello + `,"top_p":7`:                                `field=top_p reason="top_p must be from _ to _, not _"`,
		hello + `,"temperature":"SECRET"`:                   `field=temperature reason="temperature must be a finite number"`,
		hello + `,"logit_bias":{"SECRET":1}`:                `field=logit_bias reason="logit_bias has the key _"`,
		hello + `,"structured_outputs":{"regex":"(SECRET"}`: `field=structured_outputs reason="_ cannot be enforced: _"`,
		`"messages":[{"role":"user","content":[{}]}]`:       `field=messages reason="a part of messages `,
		`"n":1`: `field=messages reason="messages is required"`,
	} {
		f := serve(t, func(s *setup) { s.server.AccessLog = true })
		f.post(chatPath, request).has(http.StatusBadRequest)
		f.await("the closing line", func() bool { return strings.Contains(f.log.String(), "outcome=") })
		if log := f.log.String(); !strings.Contains(log, want) || strings.Contains(log, "SECRET") {
			t.Errorf("the log lacks %s, or quotes the request:\n%s", want, log)
		}
	}
}

func TestTheRarerEndingsHaveTheirOutcomes(t *testing.T) {
	chat := func(f *fixture) { f.post(chatPath, hello) }
	for name, c := range map[string]struct {
		change func(*setup)
		act    func(*fixture)
		want   string
	}{
		"no key":        {func(s *setup) { s.server.APIKeys = []string{"one"} }, chat, `INFO .*status=401 .*outcome=refused reason="no valid API key"`},
		"still loading": {func(s *setup) { s.closed = true }, chat, `status=503 .*outcome=refused reason="the model is still loading"`},
		"a wrong base URL": {nil, func(f *fixture) { f.post("/chat/completions", hello) },
			`status=404 .*request_id=\w+ outcome=refused`},
		"a full queue": {nil, func(f *fixture) {
			f.engine.change(func(e *scriptedEngine) { e.refusal = messages.ErrOverloaded })
			chat(f)
		}, `status=429 .*request_id=chatcmpl-\w+ outcome=refused reason="the queue is full"`},
		"a drain": {nil, func(f *fixture) {
			f.Drain(context.Background())
			chat(f)
		}, `status=503 .*outcome=refused reason="the server is stopping"`},
		"a hang-up during the upload": {nil, func(f *fixture) { _ = f.halfABody().Close() }, `outcome=aborted reason="the client has gone"`},
		"an upload that stalls": {func(s *setup) { s.timeout = time.Second }, func(f *fixture) {
			conn := f.halfABody()
			defer func() { _ = conn.Close() }()
			_, _ = io.Copy(io.Discard, conn) // The server closes it.
		}, `status=408 .*outcome=refused`},
		"a failure before any token": {nil, func(f *fixture) {
			f.says("").engine.change(func(e *scriptedEngine) { e.ending = &messages.Ending{Reason: messages.ReasonError, Cause: "broken"} })
			f.post(chatPath, hello+`,"stream":true`).has(http.StatusOK)
		}, `WARN .*status=200 .*outcome=failed .*output_tokens=0 reason=broken`},
		"a panic": {nil, func(f *fixture) {
			broken := *f.service.Load()
			broken.Submit = nil
			f.service.Store(&broken)
			chat(f)
		}, `WARN .*status=500 .*outcome=failed`},
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, func(s *setup) {
				s.server.AccessLog = true
				if c.change != nil {
					c.change(s)
				}
			})
			c.act(f)
			f.await("the closing line", func() bool { return strings.Contains(f.log.String(), "outcome=") })
			if !regexp.MustCompile(c.want).MatchString(f.log.String()) {
				t.Errorf("the log lacks %s:\n%s", c.want, f.log)
			}
		})
	}
}
