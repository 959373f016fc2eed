// Package tracing defines the transition record and the Recorder that every
// record passes through.
//
// An actor commits a transition's records before it sends any effect. Under one
// lock, the Recorder stamps them, has the Checker judge them, keeps the latest
// in its flight recorder and shows those that passed to its Observers. Only the
// Checker can stop a transition. The monitor's Observer just queues the record:
// metrics, spans, log entries and KV events are made outside the transition, and
// are lost if their queue is full.
//
// Package check is the Checker. Package monitor is the Observer behind the
// metrics, spans, incidents and KV events, and package report is what it shows.
package tracing
