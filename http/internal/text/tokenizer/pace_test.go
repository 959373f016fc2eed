package tokenizer

import (
	"context"
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
)

func TestEncodingStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, dir := range []string{"../../../../testdata/gemma-4-mini", "testdata/qwen3"} {
		tok, err := Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		for _, unit := range []string{" ", "a", "a word ", "\u0301\u0316"} {
			if _, err := tok.EncodeContext(ctx, strings.Repeat(unit, 10_000), false); !errors.Is(err, context.Canceled) {
				t.Errorf("%s, %q: got %v", dir, unit, err)
			}
		}
	}
}

func TestLongTextIsNormalizedAsAWhole(t *testing.T) {
	const count = 20_000
	for text, want := range map[string]string{
		strings.Repeat("e\u0301 \u1100\u1161\u11a8", count): strings.Repeat("é 각", count),
		"x" + strings.Repeat("\u0301\u0316", count):         "x" + strings.Repeat("\u0316", count) + strings.Repeat("\u0301", count),
	} {
		if got := unicodeNormalizer(norm.NFC)(unpaced(), text); got != want {
			t.Errorf("%.20q became %d bytes that start with %.20q", text, len(got), got)
		}
	}
}
