package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// process is one run of the binary.
type process struct {
	t       testing.TB
	command *exec.Cmd
	output  lockedBuffer
	exited  chan struct{}
}

// launch runs the binary with env added to the environment. The process is
// killed when the test ends, and its output is shown if the test failed.
func launch(t testing.TB, env []string, args ...string) *process {
	t.Helper()
	command := exec.Command(binary, args...)
	command.Env = append(os.Environ(), env...)
	return launchCommand(t, command)
}

func launchCommand(t testing.TB, command *exec.Cmd) *process {
	t.Helper()
	must(t, listSources())
	p := &process{t: t, command: command, exited: make(chan struct{})}
	command.Stdout, command.Stderr = &p.output, &p.output
	command.WaitDelay = time.Second
	// In a shared folder, each server would report those that other tests have killed.
	command.Env = append(command.Environ(), "XDG_STATE_HOME="+t.TempDir())
	must(t, command.Start())
	go func() {
		_ = command.Wait() // The exit code is read from ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		<-p.exited
		if t.Failed() {
			log := probeLines.ReplaceAllString(p.log(), "")
			t.Logf("%s\n%s", strings.Join(command.Args, " "), log[max(0, len(log)-8000):])
		}
	})
	return p
}

// probeLines would push the cause of a failure out of the output that is shown.
var probeLines = regexp.MustCompile(`(?m)^.*msg="http request" method=GET .*\n`)

// log returns standard output and standard error so far.
func (p *process) log() string { return p.output.String() }

func (p *process) signal(signal syscall.Signal) {
	_ = p.command.Process.Signal(signal) // It may have exited already.
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// wait returns the exit code, which is -1 after a fatal signal.
func (p *process) wait() int {
	p.t.Helper()
	eventually(p.t, "the process exits", func() bool { return !p.running() })
	return p.command.ProcessState.ExitCode()
}

// server is a running troupe serve.
type server struct {
	*process
	// url has no trailing slash.
	url    string
	apiKey string
	client openai.Client
	// faulted is set by a test that causes restarts on purpose. kill and fault set it.
	faulted bool
}

// start serves the test model and waits until it is ready.
func start(t testing.TB, flags ...string) *server {
	t.Helper()
	return startModel(t, miniModel, nil, flags...)
}

// startModel is start for any model, with env added to the environment.
func startModel(t testing.TB, model string, env []string, flags ...string) *server {
	t.Helper()
	s := attach(launch(t, env, serveArgs(model, flags...)...))
	s.waitReady()
	t.Cleanup(s.finish)
	return s
}

// serveArgs returns a command line with the harness's defaults, which flags override.
func serveArgs(model string, flags ...string) []string {
	args := []string{"serve", model, "--host=127.0.0.1", "--port=0", "--device=" + device}
	if onGPU {
		// Servers share the card, so none may size its pool by a share of it.
		args = append(args, "--kv-cache-memory-bytes=1G")
		// Tests compare answers exactly, as they do on CPU.
		args = append(args, "--deterministic")
	}
	return slices.Concat(args, extraFlags(), flags)
}

// extraFlags are for every server that is under test. A test's own flags override them.
func extraFlags() []string { return strings.Fields(os.Getenv("TROUPE_SERVE_FLAGS")) }

var listeningLine = regexp.MustCompile(`listening.*?(https?://[0-9.]+:[0-9]+)\D`)

// attach waits until p has bound its port, which is before it is ready.
func attach(p *process) *server {
	p.t.Helper()
	s := &server{process: p, apiKey: "none"}
	s.await("the server listens", func() bool { return listeningLine.MatchString(p.log()) })
	s.url = listeningLine.FindStringSubmatch(p.log())[1]
	if at := slices.Index(p.command.Args, "--api-key"); at >= 0 {
		s.apiKey = p.command.Args[at+1]
	}
	s.client = openai.NewClient(option.WithBaseURL(s.url+"/v1"), option.WithAPIKey(s.apiKey), option.WithMaxRetries(0))
	return s
}

// await waits for condition, and fails at once if the process exits first.
func (p *process) await(what string, condition func() bool) {
	p.t.Helper()
	eventually(p.t, what, func() bool {
		p.t.Helper()
		running, met := p.running(), condition()
		if !met && !running {
			p.t.Fatalf("the process exited before %s", what)
		}
		return met
	})
}

func (s *server) waitReady() {
	s.t.Helper()
	s.await("the server is ready", func() bool { return s.status("/ready") == http.StatusOK })
}

// finish makes the checks that hold in every case, then stops the server.
func (s *server) finish() {
	if !s.running() || s.t.Failed() {
		return
	}
	s.waitIdle()
	if restarts := s.metric("troupe_restarts_total"); !s.faulted && restarts > 0 {
		s.t.Errorf("%v restarts, though the test caused no fault", restarts)
	}
	if violations := s.state().Violations; !s.faulted && violations > 0 {
		s.t.Errorf("%d invariant violations", violations)
	}
	children := s.children()
	s.signal(syscall.SIGTERM)
	if code := s.wait(); code != 0 {
		s.t.Errorf("exit code %d after SIGTERM", code)
	}
	for _, pid := range children {
		if alive(pid) {
			s.t.Errorf("child %d outlived the server", pid)
		}
	}
}

// alive reports whether pid is a process that has not exited.
func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

// speculation returns the flag for the test model's drafter.
func speculation(drafts int) string {
	return fmt.Sprintf(`--speculative-config={"method":"mtp","model":%q,"num_speculative_tokens":%d}`, miniAssistant, drafts)
}

// ranks returns the flag for n ranks, which on a GPU share the first card.
func ranks(n int) string {
	if onGPU {
		return "--device-ids=0" + strings.Repeat(",0", n-1)
	}
	return fmt.Sprintf("--tensor-parallel-size=%d", n)
}

// devicePages returns the flag for a device pool of n pages. In the test model,
// a block of either group takes one.
func devicePages(n int) string { return fmt.Sprintf("--num-gpu-blocks-override=%d", n) }

// hostPages returns the flag for a host tier of n of the test model's pages.
func hostPages(n int) string {
	pageBytes := 256 << 10
	if onGPU {
		pageBytes /= 2
	}
	return fmt.Sprintf("--kv-offloading-size=%v", float64(n*pageBytes)/(1<<30))
}

type lockedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
