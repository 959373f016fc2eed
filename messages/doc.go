// Package messages holds the plain data that crosses a boundary: between http
// and the engine ([Request], [Output]), and between the front and its children
// (the frames that a [Conn] carries).
//
// A value is never changed once sent, slices included, so sender and receiver
// may share it without a lock. The package imports nothing else of troupe.
package messages
