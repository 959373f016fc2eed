package incident

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"troupe/actors"
)

const (
	formatName = "troupe incident"
	// formatVersion is raised only if an older troupe would misread a file.
	formatVersion = 1
	// mostStoryBytes bounds what a story unpacks to. One with 100,000 live requests takes less.
	mostStoryBytes = 32 << 20
	// openingBytes is how much of a file must show that it is one.
	openingBytes  = 64
	byteOrderMark = "\ufeff"
)

// header is a file's first line, which is the same in every version but for the number.
type header struct {
	// Format is always [formatName].
	Format string `json:"format"`
	// Version is [formatVersion] in the build that made the file.
	Version int `json:"version"`
}

// File is what an incident file holds.
type File struct {
	Story
	// Recording is nil unless the story says that there is one.
	Recording json.RawMessage
}

// Write makes a file. The recording may be nil.
func Write(w io.Writer, story Story, recording actors.Recording) error {
	story.Recorded = recording != nil
	packed := gzip.NewWriter(w)
	lines := json.NewEncoder(packed)
	lines.SetEscapeHTML(false)
	err := errors.Join(lines.Encode(header{Format: formatName, Version: formatVersion}), lines.Encode(story))
	if err == nil && recording != nil {
		err = recording(packed)
	}
	if err != nil {
		return err
	}
	return packed.Close()
}

// Read reads and verifies a whole file, however large its recording is. Its error goes after the file's name.
func Read(r io.Reader) (*File, error) {
	story, lines, err := begin(r)
	if err != nil {
		return nil, err
	}
	file := &File{Story: story}
	if story.Recorded {
		if err := lines.Decode(&file.Recording); err != nil {
			return nil, damaged(err)
		}
	}
	// The checksum is at the end.
	if _, err := lines.Token(); !errors.Is(err, io.EOF) {
		return nil, damaged(err)
	}
	return file, nil
}

// ReadStory reads only as far as the end of the story.
func ReadStory(r io.Reader) (Story, error) {
	story, _, err := begin(r)
	return story, err
}

var errForeign = errors.New("is not an incident file of troupe; those are in the folder incidents under --state-dir")

func damaged(cause error) error {
	const fix = "; copy it again from the server's state folder, in binary mode"
	if errors.Is(cause, io.ErrUnexpectedEOF) || errors.Is(cause, io.EOF) {
		return errors.New("is truncated" + fix)
	}
	if cause == nil {
		cause = errors.New("more follows its end")
	}
	return fmt.Errorf("is damaged (%w)%s", cause, fix)
}

// begin reads the header and the story.
func begin(r io.Reader) (story Story, lines *json.Decoder, err error) {
	text, err := unpack(r)
	if err != nil {
		return story, nil, err
	}
	if err := checkOpening(text); err != nil {
		return story, nil, err
	}
	limited := &io.LimitedReader{R: text, N: mostStoryBytes}
	lines = json.NewDecoder(limited)
	var first header
	if err := lines.Decode(&first); err != nil {
		return story, nil, damaged(err)
	}
	if first.Version > formatVersion {
		return story, nil, fmt.Errorf("is of version %d, and this troupe reads up to version %d; use a newer troupe", first.Version, formatVersion)
	}
	err = lines.Decode(&story)
	if err != nil && limited.N == 0 {
		err = fmt.Errorf("its story is over %d MiB", mostStoryBytes>>20)
	}
	if err != nil {
		return story, nil, damaged(err)
	}
	limited.N = math.MaxInt64
	return story, lines, nil
}

// checkOpening tells an incident file from others, even after jq or an editor has laid it out
// anew. It takes off a byte order mark.
func checkOpening(text *bufio.Reader) error {
	peeked, err := text.Peek(openingBytes)
	unmarked := strings.TrimPrefix(string(peeked), byteOrderMark)
	start := withoutSpace(unmarked)
	opening := withoutSpace(`{"format":"` + formatName + `"`)
	switch {
	case strings.HasPrefix(start, opening):
		_, _ = text.Discard(len(peeked) - len(unmarked)) // These bytes are in its buffer.
		return nil
	case err != nil && strings.HasPrefix(opening, start):
		return damaged(err)
	}
	return errForeign
}

func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

// unpack also takes a file that is unpacked already, as some browsers save it.
func unpack(r io.Reader) (*bufio.Reader, error) {
	const gzipMagic = "\x1f\x8b"
	raw := bufio.NewReader(r)
	start, err := raw.Peek(len(gzipMagic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("cannot be read: %w", err)
	case len(start) == 0:
		return nil, errors.New("is empty, and so not an incident file of troupe")
	case string(start) != gzipMagic[:len(start)]:
		return raw, nil
	}
	unpacked, err := gzip.NewReader(raw)
	if err != nil {
		return nil, damaged(err)
	}
	return bufio.NewReader(unpacked), nil
}
