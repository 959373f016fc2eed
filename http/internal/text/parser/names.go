package parser

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// CheckNames refuses each name that no parser has. Either may be empty.
func CheckNames(reasoningParser, toolCallParser string) error {
	_, reasoning := lookUp(reasoningFormats, "--reasoning-parser", reasoningParser)
	_, calls := lookUp(callFormats, "--tool-call-parser", toolCallParser)
	return errors.Join(reasoning, calls)
}

// Misfits returns a warning for each named parser whose marker the chat template lacks.
// A model writes what its template has taught it, so such a parser would find nothing.
func Misfits(reasoningParser, toolCallParser string, inTemplate func(marker string) bool) []string {
	// Templates that drop past reasoning may mention only its end.
	reasoningEnd := func(format reasoningFormat) string { return format.close }
	callStart := func(format callFormat) string { return format.open }
	return slices.Concat(
		misfit(reasoningFormats, "--reasoning-parser", reasoningParser, reasoningEnd, inTemplate),
		misfit(callFormats, "--tool-call-parser", toolCallParser, callStart, inTemplate),
	)
}

func misfit[Format any](formats map[string]Format, flag, name string, markerOf func(Format) string, inTemplate func(string) bool) []string {
	format, known := formats[name]
	if !known || inTemplate(markerOf(format)) {
		return nil
	}
	fix := "check the parser, and --chat-template"
	for _, other := range slices.Sorted(maps.Keys(formats)) {
		if inTemplate(markerOf(formats[other])) {
			fix = "use " + flag + " " + other
		}
	}
	return []string{fmt.Sprintf("%s %s does not fit the chat template, which never writes %s, so it may find nothing in the model's output; %s",
		flag, name, markerOf(format), fix)}
}
