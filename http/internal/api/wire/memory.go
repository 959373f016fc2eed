package wire

import (
	"bytes"
	"context"
	"net/http"
	"unicode/utf8"

	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
)

// What a request is counted as. TestLongLargestBodiesFitTogether in the end-to-end
// tests sends the bodies that come closest.
const (
	// exchangeBytes covers a request's goroutines and buffers.
	exchangeBytes = 48 << 10
	// baseWorkBytes is the working memory of any body. It covers the stop matcher.
	baseWorkBytes = 1536 << 10
	// Reading a body and rendering its template take this much for each of its
	// bytes and each of its values.
	workPerByte  = 8
	workPerValue = 384
	// Parsing alone takes this much.
	parsePerByte  = 3
	parsePerValue = 128
	// printedCopies is how often JSON that is made whole exists at once: as it is
	// printed, in encoding/json's buffer, and in the piece that is sent.
	printedCopies = 3
)

func headerBytes(header http.Header) (bytes int) {
	const entryBytes = 96
	for name, values := range header {
		for _, value := range values {
			bytes += entryBytes + len(name) + len(value)
		}
	}
	return bytes
}

// valueStarts are the bytes that precede a value. JSON in a string may have them as
// escapes, of which the last digit is left out here since it has two spellings.
var valueStarts = []string{",", "[", "{", `\u002`, `\u005`, `\u007`}

// weigh returns the most text, in bytes, and the most values that parsing a body can give.
func weigh(ctx context.Context, body *budget.Body) (size, values int, err error) {
	err = budget.Work(ctx, 0, func(ctx context.Context) error {
		for _, chunk := range body.Chunks() {
			if err := budget.Yield(ctx); err != nil {
				return err
			}
			size += len(chunk)
			if !utf8.Valid(chunk) {
				// It may be UTF-16, whose two bytes can become three.
				size += len(chunk) - len(bytes.ToValidUTF8(chunk, nil))
			}
			for _, start := range valueStarts {
				values += bytes.Count(chunk, []byte(start))
			}
		}
		return nil
	})
	return size, min(values, MaxBodyValues), err
}

// beginTurn waits for a core, and for the memory to work on a body of this size.
func (x *Exchange) beginTurn(size, values int) (err error) {
	x.treeBytes = parsePerByte*size + parsePerValue*values
	wanted := baseWorkBytes + workPerByte*size + workPerValue*values
	// The largest bodies have all that a turn can have, if parsing fits in that.
	x.workBytes = max(x.treeBytes, min(wanted, x.budget.Limits().MostWorkBytes()))
	x.turn, err = budget.Bodies.Begin(x.Context, x.workBytes)
	return err
}

func (x *Exchange) endTurn() {
	if x.turn != nil {
		x.turn.End()
		x.turn = nil
	}
}

// Reserve makes sure that the request's turn has workBytes beside the body and
// liveBytes of what was made from it. If it has not, the request waits for a larger
// turn, and its memory counts as held meanwhile.
func (x *Exchange) Reserve(liveBytes, workBytes int) error {
	liveBytes += x.treeBytes
	mostBytes := x.budget.Limits().MostWorkBytes()
	wanted := max(workBytes, min(liveBytes+workBytes, mostBytes))
	if wanted <= x.workBytes {
		return budget.Yield(x.Working())
	}
	waiting, err := budget.Admit(x.Context, x.Body.Value().MemoryBytes()+liveBytes-x.treeBytes)
	defer waiting.Release()
	if err != nil {
		return err
	}
	x.endTurn()
	x.workBytes = wanted
	x.turn, err = budget.Bodies.Begin(x.Context, wanted)
	return err
}

// ReserveForMore enlarges the turn as if the body had also held values that take
// memoryBytes. It is for a request that refers to stored ones.
func (x *Exchange) ReserveForMore(memoryBytes int) error {
	if memoryBytes == 0 {
		return nil
	}
	return x.Reserve(0, min(x.workBytes+workPerByte*memoryBytes, x.budget.Limits().MostWorkBytes()))
}

// Keep counts bytes as held until the request ends. It is for whatever outlives
// the body.
func (x *Exchange) Keep(bytes int) error {
	_, err := budget.Admit(x.Context, bytes)
	return err
}

// KeepEchoed is [Exchange.Keep] for a part of the request that the reply repeats.
func (x *Exchange) KeepEchoed(value jsonvalue.Value) error { return x.Keep(EchoedBytes(value)) }

// EchoedBytes returns the memory that it takes to keep value and send it. Escapes can
// make its JSON six times as long as its text.
func EchoedBytes(value jsonvalue.Value) int {
	return value.MemoryBytes() + printedCopies*value.PrintedBytes()
}
