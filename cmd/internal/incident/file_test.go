package incident

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"troupe/tracing/report"
)

// The files in testdata were made by real servers, and are never to be made again or changed.
const fixture = "testdata/version-1.jsonl.gz"

func readFixture(t *testing.T, path string) (packed, unpacked []byte) {
	packed, err := os.ReadFile(path)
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
	packed, unpacked := readFixture(t, fixture)
	// A later release may add fields, and may have another kind of recording.
	later := bytes.ReplaceAll(unpacked, []byte(`"cause":`), []byte(`"more":[1],"cause":`))
	// Someone may have passed it through jq, and saved that with a byte order mark.
	edited := bytes.NewBufferString("\ufeff")
	for line := range bytes.Lines(unpacked) {
		if err := json.Indent(edited, line, "", "  "); err != nil {
			t.Fatal(err)
		}
	}
	for _, content := range [][]byte{packed, unpacked, later, edited.Bytes()} {
		file, err := Read(bytes.NewReader(content))
		if err != nil {
			t.Fatal(err)
		}
		if got := file.Tell(); got != string(want) {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

// Between them, the fixtures have every field of version 1.
func TestNoFieldOfAVersion1StoryIsLost(t *testing.T) {
	told := map[string][]string{
		fixture:                               {"of engine scope"},
		"testdata/version-1-request.jsonl.gz": {"request 1 was started over", "Stack:", "4 prompt and 133 output tokens"},
		"testdata/version-1-worker.jsonl.gz":  {"recovered in 29.09ms", "last output:\n  SIGABRT"},
		"testdata/version-1-front.jsonl.gz":   {"The server died", "SIGSEGV", "Live requests (2)"},
	}
	for path, wanted := range told {
		packed, unpacked := readFixture(t, path)
		file, err := Read(bytes.NewReader(packed))
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range wanted {
			if !strings.Contains(file.Tell(), part) {
				t.Errorf("the story of %s lacks %q", path, part)
			}
		}
		var stored, written any
		again, _ := json.Marshal(file.Story) // If that fails, so does the next line.
		if json.Unmarshal(again, &written) != nil || json.Unmarshal(bytes.Split(unpacked, []byte("\n"))[1], &stored) != nil {
			t.Fatalf("the story of %s is not JSON", path)
		}
		if !covers(written, stored) {
			t.Errorf("a field of %s has been renamed, dropped or changed", path)
		}
	}
	if report.Failed != "failed" || report.Open != "recovering" {
		t.Error("an outcome that files have has been renamed")
	}
}

// covers reports whether one JSON value has all that another has.
func covers(newer, older any) bool {
	switch older := older.(type) {
	case map[string]any:
		fields, _ := newer.(map[string]any)
		for name, value := range older {
			if !covers(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := newer.([]any)
		return slices.EqualFunc(items, older, covers)
	}
	return newer == older
}

// If this fails, the recording's layout or meaning has changed, and tape.Version must be raised.
func TestAnEarlierRecordingIsPlayedRightOrNotAtAll(t *testing.T) {
	packed, _ := readFixture(t, fixture)
	file, err := Read(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	if account, _ := file.Replay(); !strings.Contains(account, "the same fault") && !strings.Contains(account, "it is of version 1") {
		t.Errorf("got %s", account)
	}
}

// spaces is a reader that never ends.
type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte(" "), len(p))), nil }

func TestAHugeStoryIsRefusedAsSuch(t *testing.T) {
	start := strings.NewReader(`{"format":"troupe incident","version":1}{"cause":"`)
	_, err := ReadStory(io.MultiReader(start, io.LimitReader(spaces{}, 40<<20)))
	if err == nil || !strings.Contains(err.Error(), "over 32 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestABadFileGetsAClearError(t *testing.T) {
	packed, unpacked := readFixture(t, fixture)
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
	story := Story{Cause: "a\x1b[2J\rb", Transitions: []string{"\u009b", "\u202e"}}
	if told := story.Tell(); strings.ContainsAny(told, "\x1b\r\u009b\u202e") {
		t.Errorf("got %q", told)
	}
}

func TestACleanReplayOfAPanicIsNoProof(t *testing.T) {
	file := File{Story: Story{Cause: "panic: a bug", Stack: "goroutine 1"}}
	var p page
	file.judge(&p, report.Replay{})
	if !strings.Contains(p.String(), "proves nothing") {
		t.Errorf("got %s", p.String())
	}
}

func TestAnImpossibleLayoutIsNotBlamedOnTheMachines(t *testing.T) {
	_, unpacked := readFixture(t, fixture)
	for _, pages := range []string{"[1,-1]", "[1099511627776,1]"} {
		file, err := Read(strings.NewReader(strings.Replace(string(unpacked), `"PagesPerBlock":[1,1]`, `"PagesPerBlock":`+pages, 1)))
		if err != nil {
			t.Fatal(err)
		}
		if account, faulted := file.Replay(); faulted || !strings.Contains(account, "Not replayed") {
			t.Errorf("%s gave %s", pages, account)
		}
	}
}
