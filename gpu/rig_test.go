package gpu_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"troupe/gpu"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

const (
	miniDir        = "../testdata/gemma-4-mini"
	miniDrafterDir = "../testdata/gemma-4-mini-assistant"
	// inFloat32 is true where results are close to those of transformers in float32.
	inFloat32 = compute == messages.Float32
	// childPatience only keeps a hung child from hanging the tests.
	childPatience = 3 * time.Minute
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func setupFor(dir string, ranks int) messages.Setup {
	return messages.Setup{
		ModelDir: dir, Compute: compute, KV: compute, DeviceIDs: make([]int, ranks), MemoryShare: 0.9, KVBytes: 512 << 20,
		MaxStepTokens: 1024, MaxStepRows: 64, MaxContextTokens: 8192, Deterministic: true,
	}
}

func withDrafter(setup messages.Setup, dir string, drafts int) messages.Setup {
	setup.DrafterDir, setup.DraftTokens = dir, drafts
	return setup
}

func generated(t *testing.T, kind testmodel.Kind) testmodel.Folders {
	return must(testmodel.Write(t.TempDir(), kind, 1, miniDir))
}

// newMemory returns an empty memfd.
func newMemory(name string) *os.File {
	return os.NewFile(uintptr(must(unix.MemfdCreate(name, unix.MFD_CLOEXEC))), name)
}

// process is a child as the front sees it.
type process struct {
	*messages.Conn
	t       testing.TB
	command *exec.Cmd
	// pinnedPages is the count in a keeper's last HostReady.
	pinnedPages int
}

func spawn(t testing.TB, env ...string) *process {
	conn, theirs, err := messages.Pair()
	if err != nil {
		t.Fatal(err)
	}
	p := &process{Conn: conn, t: t, command: exec.Command(must(os.Executable()))}
	p.command.Env = append(append(os.Environ(), childVariable+"=1"), env...)
	p.command.ExtraFiles, p.command.Stderr = []*os.File{theirs}, os.Stderr
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.command.Start(); err != nil {
		t.Fatal(err)
	}
	_ = theirs.Close()
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.command.Process.Kill()
	_ = p.command.Wait()
	_ = p.Close()
}

func (p *process) send(frame messages.Frame, files ...*os.File) {
	if err := p.Send(frame, files...); err != nil {
		p.t.Fatalf("send %T: %v", frame, err)
	}
}

// await skips Progress and HostReady, and fails on any other frame but an F.
func await[F messages.Frame](p *process) (F, []*os.File) {
	p.t.Helper()
	defer time.AfterFunc(childPatience, func() { _ = p.Close() }).Stop()
	for {
		frame, files, err := p.Receive()
		host, pinning := frame.(*messages.HostReady)
		if pinning {
			p.pinnedPages = host.Pages
		}
		if wanted, ok := frame.(F); ok {
			return wanted, files
		}
		if _, starting := frame.(*messages.Progress); !starting && !pinning {
			p.t.Fatalf("waiting for %T, got %+v (%v)", *new(F), frame, err)
		}
	}
}

// rig stands in for the front: it starts the children and hands out pages.
type rig struct {
	t                testing.TB
	setup            messages.Setup
	model            messages.Model
	env              []string
	keepers, workers []*process
	ready            []messages.KeeperReady
	memory           []*os.File
	hosts            []*os.File
	free             []messages.Page
	serial           uint64
}

func newRig(t testing.TB, setup messages.Setup, env ...string) *rig {
	t.Helper()
	r := newRigWithoutWorkers(t, setup, env...)
	r.startWorkers()
	return r
}

func newRigWithoutWorkers(t testing.TB, setup messages.Setup, env ...string) *rig {
	t.Helper()
	r := &rig{t: t, setup: setup, model: must(gpu.Inspect(setup)), env: env}
	for rank := range setup.Ranks() {
		r.keepers = append(r.keepers, spawn(t, env...))
		r.hosts = append(r.hosts, newMemory("host"))
		r.keepers[rank].send(&messages.StartKeeper{Setup: setup, Rank: rank}, r.hosts[rank])
	}
	for _, keeper := range r.keepers {
		ready, files := await[*messages.KeeperReady](keeper)
		r.ready, r.memory = append(r.ready, *ready), append(r.memory, files...)
	}
	t.Cleanup(r.close)
	r.freeAll()
	return r
}

func (r *rig) close() {
	for _, p := range append(r.workers, r.keepers...) {
		p.kill()
	}
	for _, file := range append(r.memory, r.hosts...) {
		_ = file.Close()
	}
}

// startWorkers replaces any earlier ones.
func (r *rig) startWorkers() {
	for _, worker := range r.workers {
		worker.kill()
	}
	r.workers = nil
	meeting := newMemory("meeting")
	for rank := range r.setup.Ranks() {
		r.workers = append(r.workers, spawn(r.t, r.env...))
		r.workers[rank].send(&messages.StartWorker{Setup: r.setup, Rank: rank, Keepers: r.ready}, append([]*os.File{meeting}, r.memory...)...)
	}
	_ = meeting.Close()
	for _, worker := range r.workers {
		await[*messages.WorkerReady](worker)
	}
}

// freeAll takes every page back, in an order that hides no mix-up of pages.
func (r *rig) freeAll() {
	r.free = r.free[:0]
	for _, page := range rand.New(rand.NewPCG(1, r.serial)).Perm(r.ready[0].DevicePages) {
		r.free = append(r.free, messages.Page(page))
	}
}

func (r *rig) takePages(count int) []messages.Page {
	if count > len(r.free) {
		r.t.Fatal("the test's pool is too small")
	}
	pages := append([]messages.Page(nil), r.free[len(r.free)-count:]...)
	r.free = r.free[:len(r.free)-count]
	return pages
}

func (r *rig) step(drafts int, rows ...messages.Row) []messages.RowResult {
	r.t.Helper()
	r.serial++
	for _, worker := range r.workers {
		worker.send(&messages.Step{ID: r.serial, Rows: rows, DraftTokens: drafts})
	}
	var results []messages.RowResult
	for _, worker := range r.workers {
		done, _ := await[*messages.StepDone](worker)
		results = append(results, done.Rows...)
	}
	if len(results) != len(rows) {
		r.t.Fatalf("%d rows gave %d results", len(rows), len(results))
	}
	return results
}

// growHost waits for the whole host tier.
func (r *rig) growHost() {
	for rank, keeper := range r.keepers {
		keeper.send(&messages.Pin{})
		for keeper.pinnedPages < r.ready[rank].HostPages {
			await[*messages.HostReady](keeper)
		}
	}
}

func (r *rig) copyPages(to messages.Tier, source, destination []messages.Page) error {
	var failure error
	for _, keeper := range r.keepers {
		keeper.send(&messages.Copy{To: to, Source: source, Destination: destination})
		if done, _ := await[*messages.CopyDone](keeper); done.Error != "" {
			failure = fmt.Errorf("copy: %s", done.Error)
		}
	}
	return failure
}
