package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	mostAttempts  = 5
	mostRedirects = 10
	// longestPause covers the hub's window for rate limits, which is five minutes.
	longestPause = 6 * time.Minute
)

// refusal is an HTTP status that is neither success nor a redirect.
type refusal struct {
	status int
	// code is the hub's X-Error-Code.
	code       string
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the hub answered %d %s", r.status, http.StatusText(r.status))
}

// permanent marks an error that another attempt would only repeat.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// misnamed marks a name or revision that leads to no model that troupe can read.
type misnamed struct{ error }

// IsMistake reports whether err calls for another name, revision or token. If not,
// the network, the hub or the disk failed, and a later try may succeed.
func IsMistake(err error) bool {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.hidden()
	}
	_, ok := errors.AsType[misnamed](err)
	return ok
}

// hidden reports whether the hub has no such thing, or none for this token.
func (r *refusal) hidden() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden || r.status == http.StatusNotFound
}

// resetSeconds finds the end of the window in a header such as: "api";r=0;t=55
var resetSeconds = regexp.MustCompile(`;\s*t\s*=\s*(\d+)`)

// askedPause returns how long a refusal asks the client to wait, or 0.
func askedPause(response *http.Response) time.Duration {
	asked := response.Header.Get("Retry-After")
	// Every answer has RateLimit, but only a 429 means that the quota is spent.
	if match := resetSeconds.FindStringSubmatch(response.Header.Get("RateLimit")); match != nil && response.StatusCode == http.StatusTooManyRequests {
		asked = cmp.Or(asked, match[1])
	}
	seconds, _ := strconv.ParseUint(asked, 10, 31) // Without a number, the usual pause holds.
	return time.Duration(seconds) * time.Second
}

// transport keeps to HTTP/1. With HTTP/2, requests to one host would share a connection,
// and so the speed of one.
var transport = &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallelPieces, IdleConnTimeout: time.Minute,
	Protocols: onlyHTTP1()}

func onlyHTTP1() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &protocols
}

// send makes a request and follows its redirects, but stops at a response for which
// enough, if set, returns true. byteRange is a Range header, or empty. The caller closes
// the body, which fails if it stays silent for too long.
func (c *Client) send(ctx context.Context, method, address, byteRange string, enough func(*http.Response) bool) (*http.Response, error) {
	for range mostRedirects {
		response, err := c.sendWithOrWithoutToken(ctx, method, address, byteRange)
		if err != nil {
			return nil, err
		}
		if response.StatusCode < 300 || response.StatusCode < 400 && enough != nil && enough(response) {
			return response, nil
		}
		_ = response.Body.Close() // Only its headers matter.
		next, err := response.Location()
		if err != nil || response.StatusCode >= 400 {
			return nil, &refusal{response.StatusCode, response.Header.Get("X-Error-Code"), askedPause(response)}
		}
		address = next.String()
	}
	return nil, permanent{fmt.Errorf("more than %d redirects", mostRedirects)}
}

// sendWithOrWithoutToken asks again without the token if the hub refuses it. The hub does
// that to an expired token even where it needs none.
func (c *Client) sendWithOrWithoutToken(ctx context.Context, method, address, byteRange string) (*http.Response, error) {
	if c.Token == "" || c.tokenIsRefused.Load() || !c.isHub(address) {
		return c.sendOnce(ctx, method, address, byteRange, "")
	}
	response, err := c.sendOnce(ctx, method, address, byteRange, c.Token)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	_ = response.Body.Close() // Only its status matters.
	response, err = c.sendOnce(ctx, method, address, byteRange, "")
	if err == nil && response.StatusCode < http.StatusBadRequest && !c.tokenIsRefused.Swap(true) {
		c.Logger.Warn("the hub refuses the token, so troupe goes on without it; for a gated or private model, " +
			"renew the one in --hf-token, HF_TOKEN or the file that hf auth login saves")
	}
	return response, err
}

func (c *Client) sendOnce(ctx context.Context, method, address, byteRange, token string) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		cancel(nil)
		return nil, permanent{err}
	}
	request.Header.Set("User-Agent", "troupe")
	request.Header.Set("Accept-Encoding", "identity")
	if byteRange != "" {
		request.Header.Set("Range", byteRange)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	body := &watchedBody{silence: c.silence, cancel: cancel}
	body.timer = time.AfterFunc(c.silence, func() { cancel(fmt.Errorf("%s sent nothing for %s", request.URL.Host, c.silence)) })
	response, err := transport.RoundTrip(request)
	if err != nil {
		body.stop()
		return nil, err
	}
	body.ReadCloser = response.Body
	response.Body = body
	return response, nil
}

func (c *Client) isHub(address string) bool {
	hub, hubErr := url.Parse(c.Endpoint)
	other, otherErr := url.Parse(address)
	return hubErr == nil && otherErr == nil && hub.Scheme == other.Scheme && strings.EqualFold(hub.Host, other.Host)
}

// watchedBody cancels its request when no read succeeds for a while.
type watchedBody struct {
	io.ReadCloser
	silence time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
}

func (b *watchedBody) Read(data []byte) (int, error) {
	b.timer.Reset(b.silence)
	return b.ReadCloser.Read(data)
}

func (b *watchedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *watchedBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}

// retry calls try until it succeeds, fails for good, or has failed attempts
// times in a row without advancing.
func (c *Client) retry(ctx context.Context, attempts int, try func() (advanced bool, err error)) error {
	for failures := 0; ; {
		advanced, err := try()
		if advanced {
			failures = 0
		}
		if failures++; err == nil || ctx.Err() != nil || !transient(err) || failures >= attempts {
			return err
		}
		wait := c.firstPause << (failures - 1)
		if refused, ok := errors.AsType[*refusal](err); ok {
			// The hub counts whole seconds, so a little is added.
			wait = min(wait+refused.retryAfter, longestPause)
		}
		c.Logger.Warn("trying the hub again", "in", wait, "wait_seconds", wait.Seconds(), "cause", err)
		if err := pause(ctx, wait); err != nil {
			return err
		}
	}
}

func transient(err error) bool {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status == http.StatusTooManyRequests || refused.status == http.StatusRequestTimeout || refused.status >= 500
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return !lookup.IsNotFound
	}
	_, onDisk := errors.AsType[*fs.PathError](err)
	_, lasting := errors.AsType[permanent](err)
	return !onDisk && !lasting
}

func pause(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(wait):
		return nil
	}
}

// explain adds the fix to an error.
func (r repository) explain(err error) error {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		refused = &refusal{}
	}
	_, offNetwork := errors.AsType[*net.OpError](err)
	page := r.client.Endpoint + "/" + r.id
	fix := "try again"
	switch {
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		fix = "the disk of " + r.client.CacheDir + " is full: free some space, or move the cache with HF_HOME or --download-dir"
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		fix = "move the cache with HF_HOME or --download-dir"
	case refused.code == "RevisionNotFound":
		fix = "it has no revision " + r.revision + ": check --revision"
	case refused.code == "GatedRepo":
		fix = "the model is gated: accept its licence at " + page + ", and set HF_TOKEN or --hf-token to a token of that account"
	case refused.hidden() && refused.code == "" && r.revision != "main":
		fix = "check the name, and that it has the revision " + r.revision + " that --revision names"
	case refused.hidden():
		fix = "there is no such folder here either, so check the name; if the model is gated or private, get access at " +
			page + " and set HF_TOKEN or --hf-token to a valid token"
	case refused.status == http.StatusTooManyRequests:
		fix = "the hub is limiting the rate: try again later, or set HF_TOKEN for a higher limit"
	case offNetwork:
		fix = "there is no such folder here either, so check the name, the network and HF_ENDPOINT"
	case !transient(err):
		return fmt.Errorf("download %s: %w", r.id, err)
	}
	return fmt.Errorf("download %s: %w; %s", r.id, err, fix)
}
