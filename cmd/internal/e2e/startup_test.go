package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const secondShard = "model-00002-of-00002.safetensors"

// editedModel returns a folder of links to the test model's files, in which those
// that match pattern are replaced by what edit returns, or left out for nil.
func editedModel(t *testing.T, pattern string, edit func(content []byte) []byte) string {
	t.Helper()
	folder := t.TempDir()
	entries, err := os.ReadDir(miniModel)
	must(t, err)
	for _, entry := range entries {
		from, to := filepath.Join(miniModel, entry.Name()), filepath.Join(folder, entry.Name())
		if matched, _ := filepath.Match(pattern, entry.Name()); !matched {
			must(t, os.Symlink(from, to))
			continue
		}
		content, err := os.ReadFile(from)
		must(t, err)
		if content = edit(content); content != nil {
			must(t, os.WriteFile(to, content, 0o666))
		}
	}
	return folder
}

func replacing(old, with string) func([]byte) []byte {
	return func(content []byte) []byte { return []byte(strings.ReplaceAll(string(content), old, with)) }
}

func removing([]byte) []byte { return nil }

// launchMarked starts a server whose descendants family can find.
func launchMarked(t *testing.T, args ...string) (p *process, family func() []int) {
	mark := "TROUPE_TEST_FAMILY=" + t.TempDir()
	return launch(t, []string{mark}, args...), func() (pids []int) {
		// Only processes of this binary are looked into.
		programs, _ := filepath.Glob("/proc/[0-9]*/exe")
		for _, program := range programs {
			if target, _ := os.Readlink(program); filepath.Dir(target) != filepath.Dir(binary) {
				continue
			}
			environment, _ := os.ReadFile(filepath.Join(filepath.Dir(program), "environ"))
			if pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(program))); strings.Contains(string(environment), mark+"\x00") {
				pids = append(pids, pid)
			}
		}
		return pids
	}
}

func TestBadStartGivesOneMessage(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, taken.Close()) }()
	halve := func(content []byte) []byte { return content[:len(content)/2] }
	for name, test := range map[string]struct {
		args []string
		want string
	}{
		"missing shard":  {serveArgs(editedModel(t, secondShard, removing)), secondShard},
		"truncated file": {serveArgs(editedModel(t, secondShard, halve)), secondShard},
		"architecture":   {serveArgs(editedModel(t, "config.json", replacing(`"gemma4`, `"mamba`))), "mamba"},
		"no tokenizer":   {serveArgs(editedModel(t, "tokenizer.json", removing)), "tokenizer"},
		"no folder":      {serveArgs("/no/such/model"), "/no/such/model"},
		"port in use":    {serveArgs(miniModel, fmt.Sprint("--port=", taken.Addr().(*net.TCPAddr).Port)), "--port"},
		"pool too large": {serveArgs(miniModel, "--kv-cache-memory-bytes=100T"), "--kv-cache-memory-bytes"},
		"pool too small": {serveArgs(miniModel, "--kv-cache-memory-bytes=1k"), "--kv-cache-memory-bytes"},
		"host too large": {serveArgs(miniModel, "--kv-offloading-size=100000"), "--kv-offloading-size"},
		"too many ranks": {serveArgs(miniModel, ranks(8)), "heads"},
		"typo":           {serveArgs(miniModel, "--max-num-seq=4"), "did you mean --max-num-seqs"},
		"parser":         {serveArgs(miniModel, "--reasoning-parser=other"), "--reasoning-parser"},
	} {
		t.Run(name, func(t *testing.T) {
			p, family := launchMarked(t, test.args...)
			code, log := p.wait(), p.log()
			_, message, _ := strings.Cut("\n"+log, "\ntroupe: ")
			if code <= 0 || !strings.Contains(message, test.want) || strings.Count(message, "\n") != 1 || strings.Contains(log, "goroutine ") {
				t.Errorf("exit code %d and last words %q; want one line with %q", code, message, test.want)
			}
			if left := family(); left != nil {
				t.Errorf("left processes %v behind", left)
			}
		})
	}
}

func TestModelSavedOnWindows(t *testing.T) {
	folder := editedModel(t, "*.j*", func(content []byte) []byte {
		return append([]byte("\uFEFF"), replacing("\n", "\r\n")(content)...)
	})
	startModel(t, folder+"/", nil).expectHello()
}

func TestDummyWeightsNeedNoWeightFile(t *testing.T) {
	configOnly := editedModel(t, "[mt]o[dk]*", removing)
	s := startModel(t, configOnly, nil, "--load-format=dummy", "--tokenizer", miniModel)
	if got := s.chat(story(1, 8)); len(got.IDs) != 8 {
		t.Errorf("got %d tokens", len(got.IDs))
	}
}

func TestChildrenDieWithTheFront(t *testing.T) {
	for _, moment := range []string{"loading", "serving"} {
		p, family := launchMarked(t, serveArgs(miniModel, ranks(2))...)
		p.await("a child exists", func() bool { return len(family()) > 1 })
		if moment == "serving" {
			s := attach(p)
			s.waitReady()
			s.waitTokens(1, s.open(story(1, 4000)))
			s.kill(s.state().Workers[0], syscall.SIGSTOP)
		}
		p.signal(syscall.SIGKILL)
		eventually(t, "no process is left after a kill while "+moment, func() bool { return family() == nil })
	}
	s := start(t, ranks(2))
	if tokens := s.maxModelLen(); tokens != 8192 {
		t.Errorf("the next server has a context of %d", tokens)
	}
}

func TestSignalDrainsAndSecondSignalStops(t *testing.T) {
	s := start(t, "--shutdown-timeout=600")
	short, long := s.open(story(1, 200)), s.open(story(2, 8000))
	s.waitTokens(1, short, long)
	// A terminal or a service manager signals the children too.
	for _, pid := range append(s.children(), s.command.Process.Pid) {
		must(t, syscall.Kill(pid, syscall.SIGINT))
	}
	s.await("/health fails", func() bool { return s.status("/health") == http.StatusServiceUnavailable })
	if status, _ := s.post("/v1/completions", completion(2)); status != http.StatusServiceUnavailable {
		t.Errorf("a new request got status %d", status)
	}
	if got := s.collect(short)[0]; got.FinishReason != "length" || s.metric("troupe_restarts_total") > 0 {
		t.Errorf("the short stream ended with %q", got.FinishReason)
	}
	s.signal(syscall.SIGTERM)
	if got := long.wait(); got.Endings != 1 || got.FinishReason == "length" || got.FinishReason == "stop" {
		t.Errorf("the cut stream has %d endings and reason %q", got.Endings, got.FinishReason)
	}
	if code := s.wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestFirstProcessOfAContainer(t *testing.T) {
	if err := exec.Command("unshare", "--user", "--map-root-user", "--pid", "--fork", "true").Run(); err != nil {
		t.Skipf("this machine allows no PID namespace: %v", err)
	}
	// The shell leaves a child behind and becomes troupe, which must reap it.
	command := exec.Command("sh", slices.Concat([]string{"-c", `sleep 0.2 & exec "$@"`, "sh", binary},
		serveArgs(miniModel, "--shutdown-timeout=600"))...)
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	s := attach(launchCommand(t, command))
	s.waitReady()
	s.await("only the server is left below the first process", func() bool { return len(childrenOf(command.Process.Pid)) == 1 })
	stream := s.open(story(1, 200))
	s.waitTokens(1, stream)
	s.signal(syscall.SIGTERM)
	if got, code := s.collect(stream)[0], s.wait(); got.FinishReason != "length" || code != 0 {
		t.Errorf("the stream ended with %q and the process with %d", got.FinishReason, code)
	}
}

// childrenOf includes children that have exited but are not reaped.
func childrenOf(pid int) (children []string) {
	stats, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range stats {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			children = append(children, path)
		}
	}
	return children
}
