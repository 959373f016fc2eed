package customtool

import (
	"strings"
	"testing"
)

func TestInputIsTheSameHoweverItIsCut(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"input":"*** a\n\"b\" \\u \u0001 猫"}`: "*** a\n\"b\" \\u \x01 猫",
		`{"input":"a","path":"b"}`:              "a",
		`{"path":"b","input":"a"}`:              "a",
		`{"patch":"a"}`:                         "a",
		`{"a":1,"b":"c"}`:                       `{"a":1,"b":"c"}`,
		`{}`:                                    "",
	} {
		for cut := range arguments {
			var input Input
			if got := input.Add(arguments[:cut]) + input.Add(arguments[cut:]) + input.End(); got != want {
				t.Errorf("%s cut at %d gives %q, want %q", arguments, cut, got, want)
			}
		}
		var input Input
		var got strings.Builder
		for _, character := range arguments {
			got.WriteString(input.Add(string(character)))
		}
		if got.WriteString(input.End()); got.String() != want {
			t.Errorf("%s in single characters gives %q, want %q", arguments, &got, want)
		}
	}
}
