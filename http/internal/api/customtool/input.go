package customtool

import (
	"strings"

	"troupe/http/internal/jsonvalue"
)

// usualOpening starts the arguments of a model that keeps to the schema.
const usualOpening = `{"` + inputKey + `":"`

// Input takes the free text of a custom tool's call out of its arguments, which
// the parser gives as compact JSON.
type Input struct {
	// arguments is the JSON so far.
	arguments strings.Builder
	// decodedBytes is how much of the string after [usualOpening] has been returned.
	decodedBytes int
}

// Add returns the text that piece adds to the input, as far as that is known yet.
func (c *Input) Add(piece string) string {
	c.arguments.WriteString(piece)
	quoted, usual := strings.CutPrefix(c.arguments.String(), usualOpening)
	if !usual {
		return ""
	}
	quoted = quoted[c.decodedBytes:]
	quoted = quoted[:wholeCharacters(quoted)]
	c.decodedBytes += len(quoted)
	text, _ := jsonvalue.Parse([]byte(`"` + quoted + `"`)) // The parser's JSON is valid.
	return text.Text()
}

// wholeCharacters returns how many bytes of a JSON string's inside come before its
// closing quote, or before an escape that is not complete.
func wholeCharacters(quoted string) (bytes int) {
	for bytes < len(quoted) && quoted[bytes] != '"' {
		width := 1
		if strings.HasPrefix(quoted[bytes:], `\u`) {
			width = len(`\u0000`)
		} else if quoted[bytes] == '\\' {
			width = len(`\n`)
		}
		if bytes+width > len(quoted) {
			break
		}
		bytes += width
	}
	return bytes
}

// End returns what [Input.Add] has not. If the model chose other keys, the input is their only
// string, or else all the JSON, so that nothing which it wrote is lost.
func (c *Input) End() string {
	if strings.HasPrefix(c.arguments.String(), usualOpening) {
		return ""
	}
	arguments, _ := jsonvalue.Parse([]byte(c.arguments.String())) // A stream that failed may have cut them.
	switch members := arguments.Members(); {
	case len(members) == 0:
		return ""
	case arguments.Get(inputKey).Kind() == jsonvalue.String:
		return arguments.Get(inputKey).Text()
	case len(members) == 1 && members[0].Value.Kind() == jsonvalue.String:
		return members[0].Value.Text()
	}
	return arguments.String()
}
