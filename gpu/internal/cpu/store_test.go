package cpu

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

func TestAWorkerReadsSealedWeightsButCannotWriteThem(t *testing.T) {
	r := newRig(t, 1)
	region, err := r.store.Allocate(5000)
	r.must(err)
	r.must(r.store.Write(region.Addr+4500, []byte("weights")))
	r.must(r.store.Seal(region))
	addr, err := r.Map(region.Shared, true)
	r.must(err)
	got := make([]byte, 7)
	if r.must(r.Download(got, addr+4500)); string(got) != "weights" {
		t.Errorf("read %q", got)
	}
	if _, err := r.Map(region.Shared, false); err == nil {
		t.Error("a sealed region was mapped for writing")
	}
}

func TestPagesTravelThroughTheHostTier(t *testing.T) {
	r := newRig(t, 1)
	region, err := r.store.Allocate(12)
	r.must(err)
	pool, err := r.Map(region.Shared, false)
	r.must(err)
	r.Upload(pool, []byte("aaaabbbbcccc"))
	descriptor, err := unix.MemfdCreate("host", unix.MFD_CLOEXEC)
	r.must(err)
	host := os.NewFile(uintptr(descriptor), "host")
	defer func() { r.must(host.Close()) }()
	_, err = r.store.ReserveHost(host, region.Addr, 4, 5)
	r.must(err)
	r.must(r.store.GrowHost(0, 4))
	r.must(r.store.Copy(messages.Host, []messages.Page{0, 2}, []messages.Page{3, 1}))
	r.must(r.store.GrowHost(4, 1))
	r.must(r.store.Copy(messages.Device, []messages.Page{3, 1}, []messages.Page{2, 1}))
	if got := string(at[byte](pool, 12)); got != "aaaaccccaaaa" {
		t.Errorf("the pool holds %q", got)
	}
	if err := r.store.Copy(messages.Device, []messages.Page{0}, []messages.Page{3}); err == nil {
		t.Error("copied to a page past the pool")
	}
}

func TestAFaultSticks(t *testing.T) {
	r := newRig(t, 1)
	r.Fault()
	if fault, ok := errors.AsType[*ops.Fault](r.Download(nil, 0)); !ok || fault.Damage != messages.DamageDevice {
		t.Fatalf("got %v", fault)
	}
}

func TestOtherFormatsAreRefusedByFlag(t *testing.T) {
	for flag, setup := range map[string]messages.Setup{
		"--dtype":          {Compute: messages.BFloat16, KV: messages.Float32},
		"--kv-cache-dtype": {Compute: messages.Float32, KV: messages.BFloat16},
	} {
		if _, err := (Backend{}).OpenStore(setup, 0); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("got %v, want an error that names %s", err, flag)
		}
	}
}
