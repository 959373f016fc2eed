// Package actors is the engine: it turns requests into steps for the workers, and
// their results into streams of tokens. This package is the way in. The state
// machines are under internal/, and package tree makes their actors.
//
// An [Engine] runs one such tree for each data-parallel rank. Package fleet gives each
// request to one of them, and moves it if that one is out.
//
// # One token's trip
//
//  1. [Engine.Submit] makes a request actor, which enqueues itself with the scheduler.
//  2. The scheduler asks the cache to admit it. The cache finds and holds its prefix.
//  3. The scheduler plans a step. The checker passes the frame, and each worker's
//     actor writes it to its process.
//  4. Every rank reports. The cache commits the blocks that are full, and the request
//     gets its tokens.
//  5. The request applies its stop rules, hands the tokens to its stream, and tells the
//     scheduler to continue.
//
// # Goroutines and locks
//
// An actor handles one message at a time, and only its own actor touches a machine. The
// one exception is the cache, which is lent to the scheduler for an epoch.
//
// The scheduler and the workers' actors run on their sender's goroutine when they are
// idle, because a thread's wake-up between two steps is time that the GPU waits. They
// take their engine's lock to show their state, so nobody may send to them while holding it.
//
// An engine's requests take turns on up to four goroutines, since each needs only microseconds
// for a token. So two of them may run at once, even of one reply. One that may be slow, for
// its grammar or its reply's long prompts, runs by itself.
//
// Every transition takes the lock of its engine's recorder, under which only the checker and
// the catalog work. The engines share two locks, the fleet's and the queue's. A request takes
// them as it starts and ends, and no step does.
//
// Each child process has a goroutine that reads it and one that writes it.
//
// Mailboxes are unbounded. Admission bounds the requests by count and by bytes, and a
// credit bounds how far each stream runs ahead of its client.
//
// # Debugging
//
// [Engine.State] shows every actor as it last left itself. A violation comes with the
// recent transitions of its request and blocks. Package sim runs the same actors from a
// seed, so a fault that it finds replays exactly. A crash of a real scheduler or cache
// leaves a [Recording], which [Replay] runs to the same fault.
//
// # Glossary
//
//	adopt       A new cache takes over a block that the last one had published.
//	block       The KV of 16 positions in one group and one tier.
//	canary      A step of made-up tokens that shows whether a worker works.
//	catalog     The list of published blocks. It outlives every actor.
//	chained row A row that is sent before the one it follows has reported.
//	choice      One of the n outputs of a prompt. The engine calls each a request.
//	commit      Give a full block its name. Its content never changes after that.
//	distrust    A record that some KV is spoiled, which holds until a cache has forgotten it.
//	draft       A guessed token, which a step verifies.
//	epoch       The life of one cache and one scheduler.
//	fleet       All the engines, and the choice among them.
//	generation  The life of one set of worker processes.
//	group       The layers that keep one kind of KV: full or window attention.
//	hold        What keeps a block from eviction. A request, a step or a transfer owns it.
//	incident    A failure that the engine recovers from.
//	job         The scheduler's view of a request. The cache's view is a sequence.
//	keeper      The process that owns a rank's weights and device KV, and copies pages.
//	late        A chained row whose masks did not come in time. It samples nothing.
//	load, store A copy from the host tier to the device, and one the other way.
//	move        A request leaves an engine that is out, and goes on in another.
//	page        The unit of memory in a tier. A block has one or more.
//	park        Hold the blocks of a request from the last epoch until it comes back.
//	pin         Lock host pages in memory, so that a GPU can copy them directly.
//	point       A boundary between blocks at which a request can resume.
//	publish     Let lookups find a committed block.
//	rank        One of the tensor-parallel devices. A block's rank is what it is worth.
//	reply       All the choices of one HTTP request.
//	row         One request's part of a step.
//	slot        Where the workers remember a running request.
//	step        One pass of the model over a batch of rows.
//	strike      A restart that a request may have caused.
//	tape        The recent mail of the scheduler, with a snapshot of the catalog before it.
//	tier        Where a page is: on the device or on the host.
//	worker      The process that computes a rank's steps.
package actors
