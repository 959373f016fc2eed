package hostmemory

import (
	"bytes"
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFile(t *testing.T) *os.File {
	descriptor, err := unix.MemfdCreate("host", unix.MFD_CLOEXEC)
	must(t, err)
	file := os.NewFile(uintptr(descriptor), "host")
	t.Cleanup(func() { must(t, file.Close()) })
	return file
}

func TestALaterMappingFindsEveryByte(t *testing.T) {
	// Neither size is a whole number of pages.
	const tierBytes, usedBytes = 40<<20 + 100, 19<<20 + 100
	file := newFile(t)
	first, err := Map(file, tierBytes)
	must(t, err)
	must(t, first.Populate(0, usedBytes))
	want := make([]byte, tierBytes)
	_, _ = rand.Read(want[:usedBytes]) // It never fails.
	copy(first.Data, want[:usedBytes])
	must(t, first.Close())

	second, err := Map(file, tierBytes)
	must(t, err)
	if first.KeptBytes != 0 || second.KeptBytes != roundUp(usedBytes, hugePageBytes) {
		t.Errorf("the first mapping found %d bytes, and the second %d", first.KeptBytes, second.KeptBytes)
	}
	must(t, second.Populate(0, 12345))
	must(t, second.Populate(12345, tierBytes-12345))
	if !bytes.Equal(second.Data, want) {
		t.Error("the content has changed")
	}
	must(t, second.Close())
}

func TestAnotherSizeIsRefused(t *testing.T) {
	file := newFile(t)
	first, err := Map(file, hugePageBytes)
	must(t, err)
	must(t, first.Close())
	if _, err := Map(file, 2*hugePageBytes); err == nil || !strings.Contains(err.Error(), "has 2097152 bytes") {
		t.Errorf("got %v", err)
	}
}
