// Package responses serves OpenAI's Responses API over the chat pipeline.
//
// A model knows only functions. So namespaces are flattened, a custom tool becomes a
// function of one string, and each call is turned back into what the client declared.
//
// One builder makes the reply whole or streamed. A stream ends with exactly one
// of response.completed, response.incomplete and response.failed.
//
// A server may have a store, in memory, of the responses that have ended well. When it
// is full, the one that was used longest ago goes. Without a store, a client sends the
// whole conversation each time.
package responses
