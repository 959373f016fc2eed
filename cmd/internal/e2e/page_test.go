//go:build long

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/tidwall/gjson"

	"troupe/messages"
)

// markupID is a request id that must stay text in the page and in its address.
const markupID = `<img src=x onerror="document.title='run'"> &number=1 #+%41`

// inView is a script's function, which says whether an element's top is in the window.
const inView = "(element => { const top = element.getBoundingClientRect().top; return top >= 0 && top < innerHeight })"

// TestPage uses one browser and one server, whose history each step adds to. It saves
// pictures, the docs' among them, in the folder TROUPE_SCREENSHOTS if that is set.
func TestPage(t *testing.T) {
	b := openBrowser(t)
	flags := []string{
		ranks(2), speculation(2), devicePages(512), hostPages(1024), "--max-num-batched-tokens=512",
		"--served-model-name=gemma-4-mini", "--api-key", "right", "--worker-timeout=8",
		"--stall-threshold=0.02", "--state-dir", t.TempDir(),
	}
	s := start(t, flags...)
	checkKeyAndIdlePage(b, s)
	checkLinks(b, s)
	checkHangOnPage(b, s)
	checkStallLeadsToItsCause(b, s)
	checkKeyboard(b, s)
	checkPhone(b, s)
	checkPageAcrossRestart(b, s, flags)
	checkEnginesOnPage(b, startEngines(t, 1, hostPages(64), "--max-restarts=1"))
}

func checkEnginesOnPage(b browser, s *server) {
	stream := s.on(1).open(story(1, 6000))
	s.waitTokens(20, stream)
	b.visit(s.url + "/debug/#request=" + s.state().Requests[0].ID)
	b.see("#status", "serving")
	b.see("#tree", "engine 0", "engine 1", "1 request")
	b.see("#requests", "engine 1")
	b.see("#timeline", "engine 1 was chosen because the client asked for it")
	b.evaluate("document.querySelectorAll('#tree summary')[1].click()")
	b.see("#tree", "worker 0", "1 decoding")

	s.fault(messages.Fault{Target: messages.FaultBrokenDevice, Engine: new(1)})
	b.see("#status", "degraded")
	b.see("#notice", "Engine 1 is down")
	b.see("#incidents", "restart in engine 1", "was given up after")
	b.see("#requests", "moved", "engine 0")
	b.see("#timeline", "moved from engine 1 to engine 0")
	b.photograph("engines")
	stream.cancelAfter(s, 1)
}

func checkKeyAndIdlePage(b browser, s *server) {
	b.visit(s.url + "/debug/")
	b.see("#login", "API key")
	b.enter("#key", "wrong\r")
	b.see("#login", "refused")
	b.enter("#key", "right\r")
	b.see("#tree", "serving", "worker 1", "keeper 1")
	b.see("#list-note", "No requests yet")

	s.chat(essay(0).with(body{"max_tokens": 2, "request_id": markupID}))
	s.waitIdle()
	b.see("#requests", markupID)
	b.awaitPoll()
	b.see("#tiers", "Device 0.0% held", "Host", "window, cached")
	b.expect("!byId('tiers').innerText.includes(' 0.0%% cached')")
	b.see("#charts", "Time to first token")
	b.search("nothing has this")
	b.see("#list-note", "No request that is kept has")
	b.expect("performance.getEntriesByType('resource').every(entry => entry.name.startsWith(%q))", s.url)
}

func checkLinks(b browser, s *server) {
	id := s.chat(ask("Hello")).ID
	b.visit(s.url + "/debug/#request=" + id)
	b.see("#timeline", id, "Arrived 20", "prefilling")
	b.expect("location.hash === %q", "#request="+id)

	b.search("onerror")
	b.do(chromedp.Click(chromedp.CSS("#requests .badges")))
	b.see("#timeline", markupID)
	b.do(chromedp.Reload())
	b.see("#timeline", markupID, "prefilling")
	b.expect("document.images.length === 0 && document.title === 'troupe'")

	// A request without the key is refused, and its client has only the trace id.
	response, err := http.Post(s.url+"/v1/completions", "application/json", strings.NewReader("{}"))
	must(b.t, err)
	must(b.t, response.Body.Close())
	traceID := response.Header.Get("X-Trace-Id")
	b.visit(s.url + "/debug/#request=" + traceID)
	b.see("#timeline", traceID, "refused 401", "/v1/completions")
	b.search(traceID)
	b.see("#requests", "refused 401")
}

func checkHangOnPage(b browser, s *server) {
	worker := s.state().Workers[1]
	stream := s.open(story(1, 6000))
	s.waitTokens(40, stream)
	b.visit(s.url + "/debug/#request=" + s.state().Requests[0].ID)
	b.see("#timeline", "decoding")
	s.kill(worker, syscall.SIGSTOP)
	b.see("#notice", "Worker 1 has not answered")
	b.see("#status", "stalled")
	b.see("#tree", "silent for")
	b.see("#requests", "stalled")
	b.see("#timeline", "still stalled")
	b.photograph("hang")

	stream.cancelAfter(s, 60)
	b.see("#incidents", "worker restart", "recovered", "was silent for", "Clients saw a pause of")
	b.until("Number(/pause of ([0-9.]+) s/.exec(byId('incidents').innerText)?.[1]) >= 8")
	b.see("#timeline", "Longest stall", "a fault and the recovery from it", "drafts accepted")
	b.see("#status", "serving")
	b.expect("Number(/([0-9.]+) s/.exec(document.querySelector('.chosen [data-label=\"Longest gap\"]').innerText)[1]) >= 8")

	if os.Getenv("TROUPE_SCREENSHOTS") != "" {
		b.evaluate("document.activeElement.blur()")
		stopLoad := s.load(3)
		b.until("byId('requests').rows.length > 9")
		b.photograph("debug-page")
		stopLoad()
	}
}

func checkStallLeadsToItsCause(b browser, s *server) {
	stream := s.open(story(2, 6000))
	s.waitTokens(20, stream)
	b.visit(s.url + "/debug/#request=" + s.state().Requests[0].ID)
	_, reply := s.post("/v1/completions", completion(1500))
	culprit := gjson.Get(reply, "id").Str
	stream.cancelAfter(s, 1)
	b.see("#timeline", "another request's prompt", "because of "+culprit)
	b.do(chromedp.Click(chromedp.CSS(".culprit a")))
	b.see("#timeline", "at /v1/completions", "prefill_chunk")
}

// cancelAfter ends a stream once it has so many more tokens.
func (c *call) cancelAfter(s *server, tokens int) {
	s.waitTokens(int(c.tokens.Load())+tokens, c)
	c.cancel()
	c.wait()
}

// addRows makes the page's list longer by the choices of one reply.
func (s *server) addRows(rows int) {
	s.postJSON("/v1/completions", body{"prompt": "Hi", "max_tokens": 1, "n": rows})
}

func checkKeyboard(b browser, s *server) {
	stopLoad := s.load(1)
	defer stopLoad()
	s.addRows(20)
	b.visit(s.url + "/debug/")
	b.see("#incidents", "Last transitions")

	b.tabTo(`[data-key="Last transitions"] summary`)
	b.press(kb.Enter)
	b.tabTo("#incidents pre")
	b.evaluate("(window.listing = document.activeElement, listing.scrollTop = 100)")
	b.evaluate("getSelection().selectAllChildren(document.querySelector('.incident p:nth-child(2)'))")
	s.kill(s.state().Workers[0], syscall.SIGKILL)
	b.see("#incidents", "signal: killed")
	b.awaitPoll()
	b.expect("document.activeElement === listing && listing.checkVisibility() && listing.scrollTop === 100")
	b.expect("getSelection().toString().includes('was silent for')")

	b.tabTo("#requests a")
	b.evaluate("window.row = document.activeElement.closest('tr')")
	b.press(kb.Tab, kb.ArrowDown, kb.ArrowDown, kb.ArrowUp)
	b.expect("document.activeElement.closest('tr') === row.nextElementSibling.nextElementSibling")

	// The last row stays in place, though the server no longer lists it.
	b.press(kb.End)
	b.evaluate("(window.link = document.activeElement, window.place = link.getBoundingClientRect().top)")
	s.addRows(100)
	s.addRows(100)
	b.see("#list-note", "Only the newest 200")
	b.see("#newer", "newer")
	b.expect("document.activeElement === link && byId('list').scrollTop > 0")
	// A live row above it may gain a line.
	b.expect("Math.abs(link.getBoundingClientRect().top - place) < link.closest('tr').offsetHeight")
	b.press(kb.Enter)
	b.see("#timeline", markupID)

	b.press(kb.ArrowRight)
	b.tabTo(`.span[data-key^="prefilling"] summary`)
	b.press(" ")
	b.awaitPoll()
	b.see("#timeline", "troupe.prefill_tokens")
	b.press(kb.Escape)
	b.expect("document.activeElement === link")
	// The next poll may put a row above, so the page looks while it handles the key.
	b.evaluate("addEventListener('keydown', () => { window.atTop = byId('requests').rows[0].contains(document.activeElement) })")
	b.press(kb.Home)
	b.expect("atTop && byId('requests').rows.length === 200")
}

func checkPhone(b browser, s *server) {
	b.bePhone()
	defer b.beDesktop()
	const fits = "[document.documentElement, ...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth)"
	b.visit(s.url + "/debug/")
	b.see("#incidents", "Clients saw")
	b.photograph("phone-top")
	b.search("chatcmpl-")
	b.evaluate("byId('list').scrollIntoView()")
	b.expect(fits)
	b.photograph("phone-list")

	// A finger that goes down on a row may only mean to scroll.
	b.evaluate("document.querySelector('#requests td').dispatchEvent(new PointerEvent('pointerdown', {bubbles: true}))")
	b.awaitPoll()
	b.see("#timeline", "Choose a request")
	b.evaluate("byId('list').scrollIntoView({block: 'end'})")
	b.do(chromedp.Click(chromedp.CSS("#requests .badges")))
	b.see("#timeline", "prefilling")
	b.until("%s(document.querySelector('.span'))", inView)
	b.expect(fits)
	b.photograph("phone-timeline")
	b.do(chromedp.Click(chromedp.CSS("#back")))
	b.until("%s(document.querySelector('.chosen'))", inView)
}

// startUnderWatch holds a server in its download and then in its load, and checks what the page says of each.
func startUnderWatch(b browser, flags []string) *server {
	hub := startHub(b.t)
	s := attach(launch(b.t, hub.env, serveArgs("org/mini", flags...)...))
	b.see("#notice", "The server is starting", "is not live")
	close(hub.release)
	keeper := 0
	for deadline := time.Now().Add(patience); keeper == 0 && time.Now().Before(deadline); {
		for _, status := range childrenOf(s.command.Process.Pid) {
			folder := filepath.Dir(status)
			if arguments, _ := os.ReadFile(filepath.Join(folder, "cmdline")); strings.HasSuffix(string(arguments), "keeper\x00") {
				keeper, _ = strconv.Atoi(filepath.Base(folder))
			}
		}
	}
	s.kill(messages.ChildState{PID: keeper}, syscall.SIGSTOP)
	s.await("the state is served", func() bool { return s.status("/debug/state") == http.StatusOK })
	if s.state().Workers[0].State != "dead" {
		// The keeper was too quick to be stopped while it loaded.
		s.signal(syscall.SIGKILL)
		s.wait()
		return startUnderWatch(b, flags)
	}
	b.see("#notice", "The model is loading")
	b.see("#tree", "not started")
	b.expect("!/dead|off:/.test(byId('tree').innerText + byId('tiers').innerText)")
	b.photograph("loading")
	s.kill(messages.ChildState{PID: keeper}, syscall.SIGCONT)
	s.waitReady()
	b.t.Cleanup(s.finish)
	return s
}

// checkPageAcrossRestart gives the new server's first request the id and the number of the one that is open.
func checkPageAcrossRestart(b browser, old *server, flags []string) {
	b.visit(old.url + "/debug/")
	b.see("#status", "serving")
	b.search("onerror")
	b.do(chromedp.Click(chromedp.CSS("#requests a")))
	b.see("#timeline", "prefilling")
	b.see("#incidents", "Download")

	old.signal(syscall.SIGSTOP)
	b.see("#notice", "not answering", "is not live")
	old.signal(syscall.SIGKILL)
	old.wait()
	b.see("#notice", "cannot be reached")
	b.expect("byId('status').innerText === 'unreachable' && !/[0-9]/.test(byId('figures').innerText)")
	b.photograph("unreachable")

	s := startUnderWatch(b, append(flags, "--port", old.url[strings.LastIndexByte(old.url, ':')+1:]))
	s.chat(ask("Hello").with(body{"request_id": markupID}))
	b.see("#status", "serving")
	b.see("#timeline", "is not kept here")
	b.do(chromedp.Reload())
	b.see("#timeline", "is not kept here")
	b.see("#requests", markupID)

	b.see("#incidents", "From before the restart", "was silent for", "the server died")
	b.photograph("restarted")
	b.tabTo("a[download]")
	name := b.evaluate("document.activeElement.download")
	b.press(kb.Enter)
	want := s.get("/debug/incidents/files/" + name)
	eventually(b.t, "the browser has saved "+name, func() bool {
		saved, _ := os.ReadFile(filepath.Join(b.downloads, name))
		return string(saved) == want
	})
	b.expect("document.querySelectorAll('a[download]').length === %d", gjson.Get(s.get("/debug/incidents/files"), "#").Int())
}

// load keeps streams running until stop is called, which fails the test if one did.
func (s *server) load(streams int) (stop func()) {
	stopped, failures := make(chan struct{}), make(chan error, streams)
	for stream := range streams {
		go func() {
			var err error
			for turn := 0; err == nil; turn++ {
				select {
				case <-stopped:
					failures <- nil
					return
				default:
					err = s.open(essay(stream + turn%4*streams).with(body{"max_tokens": 150 + 70*stream, "ignore_eos": true})).wait().Err
				}
			}
			failures <- err
		}()
	}
	return func() {
		close(stopped)
		for range streams {
			must(s.t, <-failures)
		}
	}
}
