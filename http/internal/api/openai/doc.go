// Package openai serves chat completions, completions, the model list and the
// tokenizer's routes, in the shapes that vLLM gives them.
//
// A whole reply keeps its nulls; a chunk leaves unset keys out. A stream ends
// with a finish reason for each choice or with one error event, then [DONE].
package openai
