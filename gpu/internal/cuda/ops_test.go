//go:build cuda

package cuda

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"troupe/gpu/internal/cpu"
	"troupe/gpu/internal/cuda/selfcheck"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// TestOps opens both back ends for each case, since each subtest has its own goroutine.
func TestOps(t *testing.T) {
	for _, c := range selfcheck.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			runtime.LockOSThread()
			pair, err := selfcheck.Open(selfcheck.Side{Backend: Backend{}, Compute: messages.BFloat16},
				selfcheck.Side{Backend: cpu.Backend{}, Compute: messages.Float32}, 0)
			must(t, err)
			worst, err := pair.Run(c)
			t.Logf("relative error %.1e", worst)
			if err != nil {
				t.Errorf("%.900s", err)
			}
			must(t, pair.Close())
		})
	}
}

func TestCaptureWhileCuBLASLoads(t *testing.T) {
	began := time.Now()
	d := openOneDevice(t)
	t.Log("the device opened in", time.Since(began))
	loaded := make(chan error, 1)
	go func() {
		_, err := d.blas()
		loaded <- err
	}()
	memory, err := d.Allocate(512)
	must(t, err)
	for trial := byte(0); ; trial++ {
		replay, err := d.Capture(func() {
			d.Copy(byteRow(memory+256, 1), byteRow(memory, 1))
			time.Sleep(5 * time.Millisecond)
		})
		must(t, err)
		d.Upload(memory, []byte{trial})
		replay()
		var got [1]byte
		if must(t, d.Download(got[:], memory+256)); got[0] != trial {
			t.Fatalf("graph %d copied %d", trial, got[0])
		}
		if len(loaded) > 0 {
			must(t, <-loaded)
			t.Log("cuBLAS was ready after", time.Since(began), "and", trial+1, "graphs")
			return
		}
	}
}

func TestRefusals(t *testing.T) {
	float32Setup := setupOn(0)
	float32Setup.Compute = messages.Float32
	for want, setup := range map[string]messages.Setup{
		"--dtype float32": float32Setup, "there is no GPU 99": setupOn(99), "some ranks together": setupOn(0, 0, 1, 1),
	} {
		if _, err := (Backend{}).OpenStore(setup, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
	if _, _, err := openStore(t, setupOn(0)).Plan(ops.Matrix{Rows: 8, Cols: 12, DType: ops.BF16}); err == nil {
		t.Error("a width of 12 was accepted")
	}
	narrowGroups := ops.Matrix{Rows: 8, Cols: 96, DType: ops.U4, Groups: ops.Groups{Cols: 12, Scales: ops.BF16}}
	if _, _, err := openStore(t, setupOn(0)).Plan(narrowGroups); err == nil {
		t.Error("groups of 12 were accepted")
	}
}
