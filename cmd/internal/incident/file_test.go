package incident

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strings"
	"testing"
)

// fixture was made by a real server, and is never to be made again or changed.
const fixture = "testdata/version-1.jsonl.gz"

func readFixture(t *testing.T) (packed, unpacked []byte) {
	packed, err := os.ReadFile(fixture)
	if err != nil {
		t.Fatal(err)
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	if unpacked, err = io.ReadAll(unpacker); err != nil {
		t.Fatal(err)
	}
	return packed, unpacked
}

func TestTheStoryOfAVersion1FileIsTold(t *testing.T) {
	want, err := os.ReadFile("testdata/version-1.txt")
	if err != nil {
		t.Fatal(err)
	}
	packed, unpacked := readFixture(t)
	// A later release may add fields, and may have another kind of recording.
	later := bytes.ReplaceAll(unpacked, []byte(`"cause":`), []byte(`"more":[1],"cause":`))
	for _, content := range [][]byte{packed, unpacked, later} {
		file, err := Read(bytes.NewReader(content))
		if err != nil {
			t.Fatal(err)
		}
		if got := file.Tell(); got != string(want) {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestABadFileGetsAClearError(t *testing.T) {
	packed, unpacked := readFixture(t)
	expect := func(what string, content []byte, want string) {
		t.Helper()
		if _, err := Read(bytes.NewReader(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", what, err, want)
		}
	}
	for length := 1; length < len(packed); length += 1 + min(length, len(packed)-length)/16 {
		expect("the start of a file", packed[:length], "is truncated")
	}
	expect("half of an unpacked file", unpacked[:len(unpacked)/2], "is truncated")
	flipped := bytes.Clone(packed)
	flipped[len(flipped)/2] ^= 1
	expect("a flipped bit", flipped, "is damaged")
	expect("no bytes", nil, "is empty")
	expect("text", []byte("hello"), "is not an incident file")
	expect("other JSON", []byte(`{"format":"other","version":1}`), "is not an incident file")
	var archive bytes.Buffer
	packer := gzip.NewWriter(&archive)
	_, _ = packer.Write(make([]byte, 512))
	_ = packer.Close()
	expect("another archive", archive.Bytes(), "is not an incident file")
	expect("a newer file", []byte(`{"format":"troupe incident","version":2}`+"\x00\x01"), "use a newer troupe")
}

func TestARecordingThatCannotBePlayedIsNotCalledClean(t *testing.T) {
	for _, recording := range []string{`{"version":999,"new":1}`, `{"version":1}`, `[]`} {
		file := File{Story: Story{Recorded: true}, Recording: []byte(recording)}
		if account, _ := file.Replay(); !strings.Contains(account, "Not replayed") {
			t.Errorf("%s gave %s", recording, account)
		}
	}
}

func TestAStoryCannotControlATerminal(t *testing.T) {
	story := Story{Cause: "a\x1b[2J\rb", Transitions: []string{"\u009b"}}
	if told := story.Tell(); strings.ContainsAny(told, "\x1b\r\u009b") {
		t.Errorf("got %q", told)
	}
}
