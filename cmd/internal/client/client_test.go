package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// failSecondRequest makes two calls, and returns the error of the second. The server writes
// answer to that one, and closes its connection without reading its body.
func failSecondRequest(t *testing.T, bodyBytes int, answer string) error {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) != 2 {
			if read, err := io.Copy(io.Discard, r.Body); int(read) != bodyBytes {
				t.Errorf("a body has %d bytes of %d: %v", read, bodyBytes, err)
			}
			return
		}
		connection, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.WriteString(connection, answer)
		_ = connection.Close()
	}))
	defer server.Close()
	c := New(server.URL, "")
	if _, err := c.read(t.Context(), "/", make([]byte, bodyBytes)); err != nil {
		t.Fatal(err)
	}
	_, err := c.read(t.Context(), "/", make([]byte, bodyBytes))
	return err
}

func TestARequestOutlivesAKeptConnectionThatCloses(t *testing.T) {
	// The large body is more than the sockets hold, so writing it fails.
	for _, bodyBytes := range []int{10, 16 << 20} {
		if err := failSecondRequest(t, bodyBytes, ""); err != nil {
			t.Errorf("with a body of %d bytes: %v", bodyBytes, err)
		}
	}
}

func TestARequestThatWasAnsweredInPartIsNotSentAgain(t *testing.T) {
	if failSecondRequest(t, 10, "HTTP/1.1 2") == nil {
		t.Error("the request was sent again")
	}
}

func TestARequestFailsWithItsOwnConnection(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		requests.Add(1)
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	if _, err := New(server.URL, "").read(t.Context(), "/", []byte("{}")); err == nil || requests.Load() != 1 {
		t.Errorf("%d requests ended with error %v, want one that fails", requests.Load(), err)
	}
}

func TestARequestThatHTTP2ResetsIsNotSentAgain(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	c := &Client{baseURL: server.URL, http: server.Client()}
	if _, err := c.read(t.Context(), "/", []byte("{}")); err != nil {
		t.Fatal(err)
	}
	if _, err := c.read(t.Context(), "/", []byte("{}")); err == nil {
		t.Error("the request was sent again")
	}
}
