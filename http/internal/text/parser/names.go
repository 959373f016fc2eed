package parser

import "errors"

// CheckNames refuses each name that no parser has. Either may be empty.
func CheckNames(reasoningParser, toolCallParser string) error {
	_, reasoning := lookUp(reasoningFormats, "--reasoning-parser", reasoningParser)
	_, calls := lookUp(callFormats, "--tool-call-parser", toolCallParser)
	return errors.Join(reasoning, calls)
}
