//go:build long

package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("a shorter form always runs")
	}
}

func TestLongBlockCountsDoNotDrift(t *testing.T) {
	skipIfShort(t)
	checkDrift(t, 2000)
}

func TestLongHitSplitAcrossTiers(t *testing.T) {
	skipIfShort(t)
	checkSplitHit(t, 390, 450, 530, 640, 1000)
}

func TestLongRestoredAnswersKeepTheirOwnCode(t *testing.T) {
	skipIfShort(t)
	checkRestores(t, 64, 10)
}

func TestLongPreemptedSpeculativeStreamsLoseNoToken(t *testing.T) {
	skipIfShort(t)
	checkPreemption(t, 1000, ranks(2), speculation(4), hostPages(2000))
}

func TestLongTrafficThatCrashesVLLMsOffloading(t *testing.T) {
	skipIfShort(t)
	checkOffloadCrash(t, 600)
	checkOffloadCrash(t, 600, speculation(4))
}

func TestLongMillionSimulatedRequests(t *testing.T) {
	skipIfShort(t)
	p := launch(t, nil, "simulate", "--seeds=1100", "--requests=1000")
	<-p.exited
	if t.Log("\n", p.log()); p.wait() != 0 {
		t.Fail()
	}
}

func TestClientThatStopsReadingGivesWay(t *testing.T) {
	s := start(t, "--max-num-seqs=1", "--max-logprobs=200")
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	must(t, err)
	// Large chunks fill the sockets' buffers soon.
	request := story(0, 8000).with(body{"stream": true, "logprobs": true, "top_logprobs": 200}).String()
	_, err = fmt.Fprintf(conn, "POST /v1/chat/completions HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", len(request), request)
	must(t, err)
	s.waitRequests(1, "paused")
	s.expectHello()
	s.waitRequests(1, "preempted")
	s.await("it holds nothing", func() bool { return s.state().Holds == 0 })
	must(t, conn.Close())
}

// kibibytes reads one figure of a file like /proc/meminfo.
func kibibytes(t testing.TB, path, name string) (size int) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	_, after, _ := strings.Cut(string(content), "\n"+name+":")
	_, err = fmt.Sscan(after, &size)
	must(t, err)
	return size
}

func TestCrashLeavesNoSharedMemory(t *testing.T) {
	const regionKiB = 1 << 20
	before := kibibytes(t, "/proc/meminfo", "Shmem")
	for range 5 {
		s := start(t, "--kv-offloading-size=1")
		s.expectHello()
		s.await("the host tier is in memory", func() bool { return kibibytes(t, "/proc/meminfo", "Shmem")+s.privateKiB() > before+regionKiB/2 })
		children := s.children()
		s.signal(syscall.SIGKILL)
		s.wait()
		eventually(t, "the children and their memory are gone", func() bool {
			return !alive(children[0]) && !alive(children[1]) && kibibytes(t, "/proc/meminfo", "Shmem") < before+regionKiB/2
		})
	}
}

func (s *server) privateKiB() int {
	return kibibytes(s.t, fmt.Sprintf("/proc/%d/status", s.state().Keepers[0].PID), "RssAnon")
}
