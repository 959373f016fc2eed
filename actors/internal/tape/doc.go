// Package tape keeps what it takes to run a scheduler and its cache again: the
// published blocks at some moment, and the mail that the two have had since.
//
// A [Tape] listens while the engine runs. When one of the two crashes it makes a [Cut],
// which copies nothing. [Cut.Encode] later turns that into a [Recording], which
// has no token, hash or salt. Package replay plays it.
//
// An epoch's first segment begins with the very snapshot that its cache adopted, so
// it replays exactly. When a segment is full, the next begins with a new snapshot and
// the live requests, as if the engine had restarted there. Only the last two are
// kept. A recording that begins with such a segment is close to what happened, but
// not exact.
//
// A tape never blocks on anything but its own lock and the catalog's. If it panics, it
// drops what it has and begins again with the next epoch.
package tape
