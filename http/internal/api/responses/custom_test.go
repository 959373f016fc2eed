package responses

import (
	"strings"
	"testing"
)

func TestCustomInputIsTheSameHoweverItIsCut(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"input":"*** a\n\"b\" \\u \u0001 猫"}`: "*** a\n\"b\" \\u \x01 猫",
		`{"input":"a","path":"b"}`:              "a",
		`{"path":"b","input":"a"}`:              "a",
		`{"patch":"a"}`:                         "a",
		`{"a":1,"b":"c"}`:                       `{"a":1,"b":"c"}`,
		`{}`:                                    "",
	} {
		for cut := range arguments {
			var input customInput
			if got := input.add(arguments[:cut]) + input.add(arguments[cut:]) + input.end(); got != want {
				t.Errorf("%s cut at %d gives %q, want %q", arguments, cut, got, want)
			}
		}
		var input customInput
		var got strings.Builder
		for _, character := range arguments {
			got.WriteString(input.add(string(character)))
		}
		if got.WriteString(input.end()); got.String() != want {
			t.Errorf("%s in single characters gives %q, want %q", arguments, &got, want)
		}
	}
}
