// Package client talks to an OpenAI server for troupe bench, check, chat and complete.
//
// It notes when each chunk arrives, retries no request that a server answered, and treats a stream that ends
// without a finish reason as a failure.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"
)

// Client is one server. Any goroutine may use it.
type Client struct {
	baseURL, apiKey string
	http            *http.Client
}

// New returns a client for the server at baseURL, which has no "/v1".
func New(baseURL, apiKey string) *Client {
	const mostConnections = 4096
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: mostConnections, DisableCompression: true}
	return &Client{baseURL: baseURL, apiKey: apiKey, http: &http.Client{Transport: transport}}
}

// send posts body, or gets path if body is nil. The caller closes the reply.
func (c *Client) send(ctx context.Context, path string, body []byte, requestID string) (io.ReadCloser, error) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.apiKey != "" {
		request.Header.Set("Authorization", "Bearer "+c.apiKey)
	}
	if requestID != "" {
		request.Header.Set("X-Request-Id", requestID)
	}
	response, err := c.do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		const shownBytes = 500
		text, err := io.ReadAll(io.LimitReader(response.Body, shownBytes))
		return nil, errors.Join(fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(text)), err, response.Body.Close())
	}
	return response.Body, nil
}

// do tries another connection when a kept one fails before any byte of an answer. Some
// servers close one just as it is reused. net/http's own retry leaves out a failure
// halfway through writing a body.
//
// Each failure uses up a connection, so the tries end. That is not so for HTTP/2, which
// is left to net/http.
func (c *Client) do(request *http.Request) (*http.Response, error) {
	for {
		var reused, answered atomic.Bool
		attempt := request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
			GetConn:              func(string) { reused.Store(false) },
			GotConn:              func(connection httptrace.GotConnInfo) { reused.Store(connection.Reused && !isHTTP2(connection.Conn)) },
			GotFirstResponseByte: func() { answered.Store(true) },
		}))
		var err error
		if attempt.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
		response, err := c.http.Do(attempt)
		if err == nil || !reused.Load() || answered.Load() || request.Context().Err() != nil {
			return response, err
		}
	}
}

func isHTTP2(connection net.Conn) bool {
	secure, isTLS := connection.(*tls.Conn)
	return isTLS && secure.ConnectionState().NegotiatedProtocol == "h2"
}

func (c *Client) read(ctx context.Context, path string, body []byte) ([]byte, error) {
	reply, err := c.send(ctx, path, body, "")
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(reply)
	return data, errors.Join(err, reply.Close())
}

// Get reads a JSON reply.
func Get[Reply any](ctx context.Context, c *Client, path string) (Reply, error) {
	return decode[Reply](c.read(ctx, path, nil))
}

func post[Reply, Body any](ctx context.Context, c *Client, path string, body Body) (reply Reply, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return reply, err
	}
	return decode[Reply](c.read(ctx, path, data))
}

func decode[Reply any](data []byte, err error) (reply Reply, _ error) {
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply, err
}

// FirstModel returns the id of the first model that the server lists.
func (c *Client) FirstModel(ctx context.Context) (string, error) {
	models, err := Get[struct{ Data []struct{ ID string } }](ctx, c, "/v1/models")
	if err != nil {
		return "", err
	}
	if len(models.Data) == 0 {
		return "", errors.New("/v1/models lists no model")
	}
	return models.Data[0].ID, nil
}

// text is a string under both vLLM's name for it and llama.cpp's.
type text struct {
	Prompt  string `json:"prompt"`
	Content string `json:"content"`
}

type tokens struct {
	Tokens []int32 `json:"tokens"`
}

// Tokenize returns the server's tokens for words, with no special ones added.
func (c *Client) Tokenize(ctx context.Context, words string) ([]int32, error) {
	reply, err := post[tokens](ctx, c, "/tokenize", struct {
		text
		AddSpecialTokens bool `json:"add_special_tokens"`
	}{text: text{words, words}})
	return reply.Tokens, err
}

// Detokenize returns the server's text for ids.
func (c *Client) Detokenize(ctx context.Context, ids []int32) (string, error) {
	reply, err := post[text](ctx, c, "/detokenize", tokens{ids})
	return reply.Prompt + reply.Content, err
}

// Metrics returns each Prometheus metric, summed over its labels.
func (c *Client) Metrics(ctx context.Context) (map[string]float64, error) {
	data, err := c.read(ctx, "/metrics", nil)
	sums := map[string]float64{}
	for line := range strings.Lines(string(data)) {
		end := strings.IndexAny(line, "{ ")
		if end <= 0 || line[0] == '#' {
			continue
		}
		if fields := strings.Fields(line[max(end, strings.LastIndexByte(line, '}')+1):]); len(fields) > 0 {
			value, _ := strconv.ParseFloat(fields[0], 64) // A line that is no sample adds nothing.
			sums[line[:end]] += value
		}
	}
	return sums, err
}
