// Package generate is the one pipeline behind every API. A handler reads its
// own wire format into a Chat and Options; this package makes a Prompt of them,
// submits each choice to the engine, and hands back parsed Deltas. It knows nothing
// of HTTP: a [Caller] stands for the client, and a refusal is a [RequestError].
//
// Everything that the engine trusts is checked here: token ids against the
// vocabulary and lengths against the context. Every choice that was submitted
// is cancelled once its caller's context ends. A Run holds at most one
// unread output for each choice, so a slow client pauses only its own request.
//
// All that a request keeps is counted against the budget; memory.go has the sizes.
package generate
