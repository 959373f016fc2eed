//go:build cuda

package cuda

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

func TestPagesComeBackFromTheHost(t *testing.T) {
	// One size fills the system's pages exactly, and one does not.
	for _, pageBytes := range []int{1280 << 10, 6144} {
		const pages = 12
		store, worker := openStore(t, setupOn(0)), openOneDevice(t)
		pool := allocate(t, store, int64(2*pages*pageBytes))
		written := make([]byte, pages*pageBytes)
		_, _ = rand.Read(written) // It never fails.
		must(t, store.Write(pool.Addr, written))
		descriptor, err := unix.MemfdCreate("host", unix.MFD_CLOEXEC)
		must(t, err)
		memory := os.NewFile(uintptr(descriptor), "host")
		t.Cleanup(func() { must(t, memory.Close()) })
		_, err = store.ReserveHost(memory, pool.Addr, int64(pageBytes), pages)
		must(t, err)
		must(t, errors.Join(store.GrowHost(0, 4), store.GrowHost(4, 2)))

		// Runs of pages cross from one pinned piece to the next, and on to pages that are not pinned.
		source, host := []messages.Page{0, 1, 2, 3, 4, 5, 11, 9}, []messages.Page{2, 3, 4, 5, 6, 7, 0, 11}
		restored := []messages.Page{15, 16, 17, 18, 19, 23, 12, 13}
		must(t, store.Copy(messages.Host, source, host))
		must(t, store.Copy(messages.Device, host, restored))

		mapped, err := worker.Map(pool.Shared, false)
		must(t, err)
		got := make([]byte, pageBytes)
		for i, page := range restored {
			must(t, worker.Download(got, mapped+ops.Addr(int(page)*pageBytes)))
			if !bytes.Equal(got, written[int(source[i])*pageBytes:][:pageBytes]) {
				t.Errorf("page %d of %d bytes is not what page %d held", page, pageBytes, source[i])
			}
		}
	}
}

const sealedBytes = 4096

// overwriteWeights succeeds if writing to the weights is a fault.
func overwriteWeights() error {
	d, err := Backend{}.OpenDevice(setupOn(0), 0, ops.Peers{})
	if err != nil {
		return err
	}
	weights, err := d.Map(ops.Shared{File: os.NewFile(3, "weights"), Bytes: sealedBytes}, true)
	if err != nil {
		return err
	}
	d.Upload(weights, make([]byte, sealedBytes))
	err = d.Download(nil, 0)
	if fault, ok := errors.AsType[*ops.Fault](err); !ok || fault.Damage != messages.DamageDevice {
		return fmt.Errorf("writing to the weights gave %v, not a device fault", err)
	}
	return nil
}

func TestAWorkerCannotWriteTheWeights(t *testing.T) {
	store, reader := openStore(t, setupOn(0)), openOneDevice(t)
	weights, want := allocate(t, store, sealedBytes), bytes.Repeat([]byte{7}, sealedBytes)
	must(t, errors.Join(store.Write(weights.Addr, want), store.Seal(weights)))
	must(t, startRole(t, "overwrite", []*os.File{weights.File}).Wait())
	got := make([]byte, sealedBytes)
	if must(t, reader.Download(got, weights.Addr)); !bytes.Equal(got, want) {
		t.Error("the weights changed")
	}
	select {
	case fault := <-store.Faults():
		t.Errorf("the keeper reported a worker's own fault again: %v", fault)
	default:
	}
}

func TestRanksOnOneCardDivideItsShare(t *testing.T) {
	store := openStore(t, setupOn(0))
	health := store.Health()
	if health == nil || health.TotalBytes == 0 || health.UsedBytes == 0 || health.Celsius == 0 {
		t.Fatalf("NVML reads %+v", health)
	}
	whole, _, err := store.Budget()
	must(t, err)
	half, _, err := openStore(t, setupOn(0, 0)).Budget()
	must(t, err)
	t.Logf("%+v: one rank may spend %d MiB, and each of two %d", health, whole>>20, half>>20)
	if share := int64(0.9 * float64(health.TotalBytes)); whole >= share || whole < share-4<<30 || 2*half >= whole || 2*half < whole-4<<30 {
		t.Errorf("that does not fit a share of %d MiB", share>>20)
	}
}
