package generate

// Limits on one request. docs/api.md lists them.
const (
	MaxMessages = 100_000
	// MaxParts bounds the content parts of a message, and its tool calls.
	MaxParts = 10_000
	MaxTools = 4096
	// MaxChoices bounds n, and MaxBatchChoices n times the number of prompts.
	MaxChoices      = 128
	MaxBatchChoices = 2048

	// maxTextBytes bounds the text to tokenize when the context does not.
	maxTextBytes = 16 << 20
)
