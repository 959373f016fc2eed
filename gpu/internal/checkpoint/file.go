package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// maxJSONBytes bounds a config, an index or a header. It is the safetensors
// format's own limit.
const maxJSONBytes = 100_000_000

// openRegular opens a file and returns its size. It follows symbolic links,
// which the hub cache is made of, but never waits on a pipe or reads a device.
func openRegular(path string) (*os.File, int64, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// ReadJSON reads a settings file as editors and Python write it, and returns it
// in the form that encoding/json expects: with no byte-order mark, and with
// whole numbers such as 4096.0 and 1e4 spelled as integers. Keys keep their order.
func ReadJSON(path string) (json.RawMessage, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	if size > maxJSONBytes {
		return nil, errors.Join(fmt.Errorf("%s has %d bytes, over the limit of %d", path, size, maxJSONBytes), file.Close())
	}
	data, err := io.ReadAll(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var object map[string]any
	if err := json.Unmarshal(data, &object); err != nil {
		return nil, fmt.Errorf("%s is not a JSON object (%w); mend it or download it again", path, err)
	}
	return withGoNumbers(data)
}

// withGoNumbers returns valid JSON in its compact form, with each number as Go spells it.
func withGoNumbers(data []byte) (json.RawMessage, error) {
	var respelled []byte
	copied := 0
	decoder := json.NewDecoder(bytes.NewReader(data))
	for {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return json.Marshal(json.RawMessage(append(respelled, data[copied:]...)))
		}
		if err != nil {
			return nil, err
		}
		number, isNumber := token.(float64)
		if !isNumber {
			continue
		}
		spelling, err := json.Marshal(number)
		if err != nil {
			return nil, err
		}
		// A separator may lie between the last token and this one.
		first := int(start) + bytes.IndexAny(data[start:], "-0123456789")
		respelled = append(respelled, data[copied:first]...)
		respelled = append(respelled, spelling...)
		copied = int(decoder.InputOffset())
	}
}

// Configs remembers settings files by path, as [messages.Setup.Configs] does. The
// front's reads fill it, and its children's reads then touch no file. A nil Configs
// remembers nothing.
type Configs map[string][]byte

// Read is [ReadJSON] for the first read of a path, and repeats its result afterwards.
func (c Configs) Read(path string) (json.RawMessage, error) {
	data, known := c[path]
	if known && len(data) == 0 {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	if known {
		return data, nil
	}
	data, err := ReadJSON(path)
	if c != nil && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		c[path] = data
	}
	return data, err
}

// DecodeJSON reads a settings file into value. A null leaves a field as it was.
func DecodeJSON[T any](configs Configs, path string, value *T) error {
	data, err := configs.Read(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s: %w", path, Explain(err))
	}
	return nil
}

// Explain rewords a decoding error in the terms of the file, not of Go.
func Explain(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s; it must be of type %s", wrong.Field, wrong.Value, wrong.Type.Kind())
	}
	return err
}

// TokenIDs is a field that holds one token id or a list of them.
type TokenIDs []int32

// UnmarshalJSON accepts a number, a list or null.
func (t *TokenIDs) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	if data[0] != '[' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]int32)(t))
}
