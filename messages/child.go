package messages

import "time"

// ChildSocket is the descriptor on which a child finds its socket to the front.
// A child exits when that socket closes.
const ChildSocket = 3

// StartKeeper is a keeper's first frame. Its one descriptor is the memfd of the rank's
// host tier, which is empty for the first keeper and the same for every later one.
// The keeper answers with any number of [Progress] frames, then [KeeperReady], and
// then serves [Copy], [Pin] and [Ping].
type StartKeeper struct {
	// Setup is the same for every child.
	Setup Setup
	// Rank is the keeper's tensor-parallel rank.
	Rank int
	// Predecessor is what this rank's first keeper reported, or nil at the first start.
	// A later keeper takes the same sizes, and loads the same model or refuses.
	Predecessor *KeeperReady
}

// Progress reports how far a start, or a slow step on CPU, has come. A child that
// repeats the same one is alive, but may be hung: only a change extends its deadline.
type Progress struct {
	// Stage says what the child is doing, such as "loading the weights".
	Stage string
	// DoneBytes is how much of the weights a keeper has loaded.
	DoneBytes int64
	// TotalBytes is how much it has to load.
	TotalBytes int64
	// Loops counts the loops over a tensor that a worker on CPU has finished.
	Loops uint64
}

// KeeperReady comes with the descriptors of the keeper's memory.
type KeeperReady struct {
	// DevicePages is the size of this rank's pool. The engine uses the least
	// over all ranks.
	DevicePages int
	// HostPages is the size that the host tier will reach: see [HostReady].
	HostPages int
	// Files is how many descriptors came with this frame.
	Files int
	// Manifest tells a worker how to map them. Only gpu reads it.
	Manifest []byte
	// Fingerprint is a digest of the configs and of this rank's weights as they were read.
	Fingerprint Hash
}

// Pin lets a keeper pin its host pages, or tells it to pause while a
// worker starts. A new keeper is paused.
type Pin struct {
	// Paused stops the pinning after the piece that is under way.
	Paused bool
}

// HostReady reports that this keeper has pinned host pages [0, Pages). It follows each
// piece that is pinned, so the count may repeat.
//
// A [Copy] may name any page of the tier. It first pins what it needs, even during a
// pause. Only pages that some keeper has reported are sure to have memory behind them.
type HostReady struct {
	// Pages counts the pinned pages.
	Pages int
	// Shortfall, if set, says why the tier has stopped short of its size. The keeper
	// says so once, and goes on trying.
	Shortfall string
}

// StartWorker is a worker's first frame. Its descriptors are first an empty
// memfd that the ranks of this generation share and may grow, then those of
// each keeper in rank order. The worker answers with [WorkerReady], and then
// serves [Step] and [Ping].
type StartWorker struct {
	// Setup is the same for every child.
	Setup Setup
	// Rank is the worker's tensor-parallel rank.
	Rank int
	// Keepers has what each rank's keeper reported.
	Keepers []KeeperReady
}

// WorkerReady reports that the worker has passed its short canary, and can run steps.
type WorkerReady struct {
	// Device names the hardware and the code path, for the log.
	Device string
	// Polls says that steps leave cores free, so that both ends should call [Conn.BusyPoll].
	Polls bool
}

// Ping asks an idle child for a [Pong].
type Ping struct {
	// Number counts the pings.
	Number uint64
}

// Pong answers a [Ping].
type Pong struct {
	// Number is the ping's.
	Number uint64
	// GPU is set by a keeper on CUDA.
	GPU *GPUHealth
}

// GPUHealth is a reading from NVML.
type GPUHealth struct {
	// Index is the card's number.
	Index int
	// Name is the card's model.
	Name string
	// UUID identifies the card.
	UUID string
	// UsedBytes is the memory that all processes use.
	UsedBytes uint64
	// TotalBytes is the card's memory.
	TotalBytes uint64
	// Utilization is the share of the time in which a kernel ran.
	Utilization float64
	// Celsius is the temperature.
	Celsius float64
	// Watts is the power drawn.
	Watts float64
	// UncorrectedMemoryErrors counts the errors that ECC could not correct.
	UncorrectedMemoryErrors uint64
}

// Damage says what a failure may have spoiled.
type Damage uint8

// The kinds of damage.
const (
	// DamageNone leaves memory as it was: the child could not start or go on.
	DamageNone Damage = iota
	// DamageDevice is a fault in a kernel or an Xid event: device KV is suspect.
	DamageDevice
	// DamageMemory is an uncorrectable memory error: the weights are suspect too.
	DamageMemory
)

// Failure reports an error that a child cannot recover from. A worker exits
// after it. A keeper that reports [DamageDevice], which it learns of from NVML,
// goes on; after any other it exits.
type Failure struct {
	// Cause names what happened and, where there is one, the fix.
	Cause string
	// Damage says what may be spoiled.
	Damage Damage
	// Permanent says that a new child would fail in the same way, so the front gives up.
	Permanent bool
}

// HeartbeatEvery is the longest that a starting child stays silent: it repeats
// its [Progress] at least this often.
const HeartbeatEvery = 250 * time.Millisecond
