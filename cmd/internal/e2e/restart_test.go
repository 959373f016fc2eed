package e2e

import (
	byteorder "encoding/binary"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"troupe/messages"
)

// installation is a copy of the program and the models, which a test may spoil.
type installation struct{ folder, program, model, drafter string }

func install(t *testing.T) installation {
	t.Helper()
	folder := t.TempDir()
	in := installation{folder, filepath.Join(folder, "troupe"), filepath.Join(folder, "model"), filepath.Join(folder, "drafter")}
	must(t, os.CopyFS(in.model, os.DirFS(miniModel)))
	must(t, os.CopyFS(in.drafter, os.DirFS(miniAssistant)))
	programs := []string{binary}
	if onGPU {
		programs = append(programs, binary+"-cuda")
	}
	// Another process copies, so that no child of this one inherits a program open for writing.
	must(t, exec.Command("cp", append(programs, folder)...).Run())
	return in
}

// start serves two ranks and the drafter, by paths relative to the working folder.
func (in installation) start(t *testing.T) *server {
	t.Helper()
	drafting := `--speculative-config={"method":"mtp","model":"./drafter","num_speculative_tokens":2}`
	command := exec.Command(in.program, serveArgs("./model", ranks(2), drafting)...)
	command.Dir = in.folder
	return adopt(launchCommand(t, command))
}

// adopt is startModel for a process that is already running.
func adopt(p *process) *server {
	p.t.Helper()
	s := attach(p)
	s.waitReady()
	p.t.Cleanup(s.finish)
	return s
}

func counting() body { return ask("Count from 1 to 30.").with(body{"max_tokens": 200}) }

// expectSameAcross runs fault in the middle of a stream, which must not change.
func (s *server) expectSameAcross(what string, want reply, fault func()) {
	s.t.Helper()
	generation := s.state().Generation
	stream := s.open(counting())
	s.waitTokens(1, stream)
	// A stopped worker keeps the stream from ending while fault is at work.
	s.kill(s.state().Workers[0], syscall.SIGSTOP)
	fault()
	expectSame(s.t, what, s.collect(stream)[0], want)
	s.await("the workers are replaced", func() bool { return s.state().Generation > generation })
	s.waitReady()
}

func (s *server) workerKiller() func() {
	return func() { s.kill(s.state().Workers[0], syscall.SIGKILL) }
}

func (s *server) keeperKiller(rank int) func() {
	return func() { s.kill(s.state().Keepers[rank], syscall.SIGKILL) }
}

// otherWeights returns a shard with the same header, and every sign flipped.
func otherWeights(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	const lengthBytes = 8
	headerBytes := int(byteorder.LittleEndian.Uint64(content))
	for at := lengthBytes + headerBytes + 1; at < len(content); at += 2 {
		content[at] ^= 0x80
	}
	return content
}

func replaceByRename(t *testing.T, path string, content []byte) {
	t.Helper()
	must(t, os.WriteFile(path+".new", content, 0o777))
	must(t, os.Rename(path+".new", path))
}

func TestARestartUsesNoPath(t *testing.T) {
	in := install(t)
	s := in.start(t)
	want := s.chat(counting())

	shards, err := filepath.Glob(filepath.Join(in.folder, "*", "*.safetensors"))
	must(t, err)
	for _, shard := range shards {
		replaceByRename(t, shard, otherWeights(t, shard))
	}
	s.expectSameAcross("other weights under the same names", want, s.keeperKiller(1))

	config := filepath.Join(in.model, "config.json")
	content, err := os.ReadFile(config)
	must(t, err)
	must(t, os.WriteFile(config, replacing(`"sliding_window": 128`, `"sliding_window": 16`)(content), 0o666))
	for _, program := range []string{in.program, in.program + "-cuda"} {
		replaceByRename(t, program, []byte("#!/bin/sh\nexit 9\n"))
	}
	s.expectSameAcross("another config and program", want, s.workerKiller())

	must(t, os.RemoveAll(in.folder))
	s.expectSameAcross("a worker with no files or working folder", want, s.workerKiller())
	s.expectSameAcross("a keeper with no files or working folder", want, s.keeperKiller(0))
	for _, pid := range s.children() {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); !strings.HasPrefix(string(name), "troupe") {
			t.Errorf("a child is named %q", name)
		}
	}
}

func TestAKeeperRefusesAShardThatWasOverwritten(t *testing.T) {
	// This is what rsync --inplace --times leaves: only the content differs.
	overwrite := func(t *testing.T, path string) {
		before, err := os.Stat(path)
		must(t, err)
		must(t, os.WriteFile(path, otherWeights(t, path), 0o666))
		must(t, os.Chtimes(path, time.Time{}, before.ModTime()))
	}
	truncate := func(t *testing.T, path string) { must(t, os.Truncate(path, 100_000)) }
	for name, test := range map[string]struct {
		shard string
		spoil func(t *testing.T, path string)
	}{
		"model":     {filepath.Join("model", secondShard), overwrite},
		"drafter":   {filepath.Join("drafter", "model.safetensors"), overwrite},
		"truncated": {filepath.Join("model", secondShard), truncate},
	} {
		t.Run(name, func(t *testing.T) {
			in := install(t)
			s := in.start(t)
			stream := s.open(story(1, 8000))
			s.waitTokens(1, stream)
			test.spoil(t, filepath.Join(in.folder, test.shard))
			s.keeperKiller(1)()
			s.await("the server is not ready", func() bool { return s.status("/ready") != http.StatusOK })
			eventually(t, "the server exits or recovers", func() bool { return !s.running() || s.status("/ready") == http.StatusOK })
			if s.running() {
				t.Fatal("the server goes on with other weights")
			}
			code := s.wait()
			lines := strings.Split(strings.TrimSpace(s.log()), "\n")
			if last := lines[len(lines)-1]; code != 1 || !strings.Contains(last, "weights have changed") || !strings.Contains(last, test.shard) {
				t.Errorf("exit code %d and last words %q", code, last)
			}
			if strings.Contains(s.log(), "--max-restarts") {
				t.Error("the server tried again and again")
			}
			if got := stream.wait(); got.Err == nil {
				t.Errorf("the stream ended with %q and no error", got.FinishReason)
			}
		})
	}
}

func TestAKeeperTakesAShardThatWasRewrittenUnchanged(t *testing.T) {
	in := install(t)
	s := in.start(t)
	want := s.chat(counting())
	shard := filepath.Join(in.model, secondShard)
	content, err := os.ReadFile(shard)
	must(t, err)
	must(t, os.WriteFile(shard, content, 0o666))
	s.expectSameAcross("the same weights, written again", want, s.keeperKiller(0))
}

func TestChildrenAreReplacedWhileClientsHaveEveryDescriptor(t *testing.T) {
	// With few restarts to spare, the server cannot wait for the idle connections to time out.
	s := start(t, ranks(2), "--max-restarts=3")
	want := s.chat(counting())
	front := s.command.Process.Pid
	state := s.state()
	stream := s.open(counting())
	s.waitTokens(1, stream)
	s.kill(state.Workers[0], syscall.SIGSTOP)

	// The limit falls after the start, so the server's own cap on connections is no help.
	limit := unix.Rlimit{Cur: 128, Max: 128}
	must(t, unix.Prlimit(front, unix.RLIMIT_NOFILE, &limit, nil))
	for range limit.Cur {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		must(t, err)
		defer func() { must(t, conn.Close()) }()
	}
	s.await("no descriptor is free", func() bool {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", front))
		return len(open) >= int(limit.Cur)
	})
	// Its death takes a new keeper, the descriptors of its memory, and two new workers.
	s.kill(state.Keepers[1], syscall.SIGKILL)
	expectSame(t, "the stream", s.collect(stream)[0], want)
}

// startWithMemory starts a server that reads the host's free memory from a file of
// the test's, and returns a function that changes the figure.
func startWithMemory(t *testing.T, mebibytes int, flags ...string) (s *server, setMemory func(mebibytes int)) {
	t.Helper()
	meminfo, err := os.Create(filepath.Join(t.TempDir(), "meminfo"))
	must(t, err)
	t.Cleanup(func() { must(t, meminfo.Close()) })
	setMemory = func(mebibytes int) {
		// One write of a fixed length, so that no reader finds the file empty.
		_, err := meminfo.WriteAt(fmt.Appendf(nil, "MemAvailable: %12d kB\n", mebibytes<<10), 0)
		must(t, err)
	}
	setMemory(mebibytes)
	unshare := []string{"--user", "--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" /proc/meminfo && exec "$@"`, meminfo.Name()}
	if err := exec.Command("unshare", append(unshare, "true")...).Run(); err != nil {
		t.Skipf("this machine allows no mount namespace: %v", err)
	}
	command := exec.Command("unshare", slices.Concat(unshare, []string{binary}, serveArgs(miniModel, flags...))...)
	return adopt(launchCommand(t, command)), setMemory
}

// waitPinned waits until the whole host tier can be used.
func (s *server) waitPinned() {
	s.t.Helper()
	s.await("the host tier is pinned", func() bool {
		host := s.state().Tiers[messages.Host]
		return host.Pages > 0 && host.ReadyPages == host.Pages
	})
}

// hostTierLinks returns the entries of a process's descriptors that are host tiers, by name.
func hostTierLinks(t *testing.T, pid int) map[string]string {
	t.Helper()
	all, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	must(t, err)
	links := map[string]string{}
	for _, link := range all {
		target, _ := os.Readlink(link) // A connection may have closed meanwhile.
		if strings.HasPrefix(target, "/memfd:troupe-host-") {
			links[strings.TrimSuffix(strings.TrimPrefix(target, "/memfd:"), " (deleted)")] = link
		}
	}
	return links
}

// A memfd is freed when its last holder exits, and keepers die with the front.
func TestOnlyTheFrontAndItsKeeperHoldAHostTier(t *testing.T) {
	s := start(t, ranks(2), hostPages(16)).withHostTier()
	front, state := s.command.Process.Pid, s.state()
	if held := hostTierLinks(t, front); len(held) != 2 {
		t.Errorf("the front holds %v", held)
	}
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", front))
	must(t, err)
	if strings.Contains(string(mappings), "troupe-host-") {
		t.Error("the front maps a host tier")
	}
	for rank := range 2 {
		if held := hostTierLinks(t, state.Keepers[rank].PID); len(held) != 1 || held[fmt.Sprint("troupe-host-", rank)] == "" {
			t.Errorf("keeper %d holds %v", rank, held)
		}
		if held := hostTierLinks(t, state.Workers[rank].PID); len(held) > 0 {
			t.Errorf("worker %d holds %v", rank, held)
		}
	}
}

func TestAKeeperComesBackToLessFreeMemory(t *testing.T) {
	s, setMemory := startWithMemory(t, 4000, ranks(2), devicePages(400), hostPages(256))
	want := s.chat(counting())
	s.waitPinned()

	// The tier is in memory already, so a new keeper needs no room for it.
	setMemory(100)
	s.expectSameAcross("with no room", want, s.keeperKiller(0))
	s.waitPinned()

	// This leaves what a keeper does that dies before it has pinned anything.
	s.waitIdle()
	tier, err := os.OpenFile(hostTierLinks(t, s.command.Process.Pid)["troupe-host-1"], os.O_RDWR, 0)
	must(t, err)
	must(t, unix.Fallocate(int(tier.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 1<<40))
	must(t, tier.Close())
	s.keeperKiller(1)()
	s.await("the log warns", func() bool { return strings.Contains(s.log(), "the host tier serves with 0.00 GiB of its") })
	if pinned := s.state().Tiers[messages.Host].ReadyPages; pinned > 0 {
		t.Errorf("%d pages were pinned in memory that the host does not have", pinned)
	}
	setMemory(4000)
	s.waitPinned()
	if warnings := strings.Count(s.log(), "the host tier serves with"); warnings != 1 {
		t.Errorf("the log has %d warnings", warnings)
	}
}

func TestTheDefaultPoolFitsASmallMachine(t *testing.T) {
	if onGPU {
		t.Skip("a share of the card sizes the pool")
	}
	const mebibytes, pagesPerMebibyte = 600, 4
	s, _ := startWithMemory(t, mebibytes)
	s.expectHello()
	if pages := s.state().Tiers[messages.Device].Pages; pages > mebibytes*pagesPerMebibyte/2 || pages < mebibytes*pagesPerMebibyte/4 {
		t.Errorf("the pool has %d pages, and %d MiB are free", pages, mebibytes)
	}
}
