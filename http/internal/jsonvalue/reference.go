package jsonvalue

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// The errors of [Value.Resolve].
var (
	ErrForeignReference = errors.New("the reference is not a JSON pointer into its own document")
	ErrNoTarget         = errors.New("the reference points to nothing")
)

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// Resolve returns the part of the schema v that a $ref such as "#/$defs/Name" points to.
func (v Value) Resolve(reference string) (Value, error) {
	base, pointer, _ := strings.Cut(reference, "#")
	if unescaped, err := url.PathUnescape(pointer); err == nil {
		pointer = unescaped
	}
	steps := strings.Split(pointer, "/")
	if steps[0] != "" || base != "" && base != v.Get("$id").Text() {
		return Value{}, ErrForeignReference
	}
	at := v
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(at.Items()) {
			at = at.Items()[i]
		} else if at = at.Get(pointerEscapes.Replace(step)); at.IsNull() {
			return Value{}, ErrNoTarget
		}
	}
	return at, nil
}
