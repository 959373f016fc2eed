package ops

// Device is one rank's hardware as its worker sees it.
type Device interface {
	Math
	// Name describes the hardware and the code path, for the log.
	Name() string
	// Allocate returns private memory, aligned to Alignment. It is called only
	// while the worker starts.
	Allocate(bytes int64) (Addr, error)
	// Map maps a region that this rank's keeper exported.
	Map(region Shared, readOnly bool) (Addr, error)
	// Upload copies data in order with the ops. The caller may reuse data as
	// soon as it returns.
	Upload(dst Addr, data []byte)
	// Download waits for everything given so far, fills dst (which may be empty)
	// and returns the first failure of any call. A *Fault says what it spoiled.
	Download(dst []byte, src Addr) error
	// QueueDownload is Download in two parts. The function that it returns waits only
	// for what was given before it, and fills dst. Any goroutine may call that, once,
	// while more ops are given. It must have returned before the next download.
	QueueDownload(dst []byte, src Addr) (wait func() error)
	// Fault makes the device fault as a bad kernel would.
	Fault()
	// Close releases everything that the device allocated or mapped.
	Close() error
}

// Capturer is a Device that can record ops and replay them.
type Capturer interface {
	// Capture records the Math calls of pass without running them, and returns a
	// function that queues them all. Earlier work may still be running. Batches
	// in a pass have no Long sequences.
	Capture(pass func()) (replay func(), err error)
}

// LoopCounter is a Device that can show a slow step to be advancing. One that
// queues its ops cannot, since it learns of their end only by waiting.
type LoopCounter interface {
	// Loops returns how many loops over a tensor have ended. Any goroutine may call it.
	Loops() uint64
}

// Math is what models are written in. An output overlaps no input unless the op
// says that it may.
type Math interface {
	// Embed sets dst[r] = table[ids[r]-firstID] * scale, or zeros for an id that
	// this slice of the table lacks. ids is I32 [rows, 1].
	Embed(dst Tensor, table Matrix, ids Tensor, firstID int, scale float32)
	// Norm sets dst[r] = x[r] / sqrt(mean(x[r]²) + eps) * gain. gain is optional,
	// and dst may be x.
	Norm(dst, x, gain Tensor, eps float32)
	// Linear sets dst = x·wᵀ. dst has the compute format, or F32 for logits.
	Linear(dst, x Tensor, w Matrix)
	// GatedLinear sets dst = act(x·gateᵀ) ⊙ x·upᵀ. scratch is [rows, w.Rows], for
	// a back end that does it as Linear and Gate.
	GatedLinear(dst, x Tensor, w Matrix, act Activation, scratch Tensor)
	// Gate sets dst = act(gate) ⊙ up. dst may be gate.
	Gate(dst, gate, up Tensor, act Activation)
	// Add updates the residual stream.
	Add(r Residual)
	// Route begins a mixture of gated MLPs. It may prepare e.Scratch from e.Logits and
	// e.In, and is quickest if an unrelated product runs between it and Experts.
	Route(e Experts)
	// Experts ends the mixture that the last Route began, and takes the same e.
	Experts(e Experts)

	// WriteKV normalises and rotates h.Q in place, by each row's position. If h.K
	// is given it does the same for K and V, and writes them to kv instead. It
	// skips rows whose position is negative.
	WriteKV(h Heads, batch *Batch, kv KV)
	// Attend sets dst = softmax(scale·q·kᵀ)·v over the keys in kv that each row
	// sees. dst and q are [rows, heads*kv.HeadDim], and query head h reads KV
	// head h / (heads/kv.Heads). Slots that a row does not see may hold NaN.
	Attend(dst, q Tensor, batch *Batch, kv KV, scale float32)

	// RotatePatches normalises h.Q, h.K and h.V and rotates Q and K, all in
	// place. Row r is the patch at X = r%width, Y = r/width. The first half of a
	// head turns by X and the second by Y, each as a head of half the size.
	RotatePatches(h Heads, width int)
	// AttendAll is attention in which every row sees every row. q, k and v have
	// the same number of heads.
	AttendAll(dst, q, k, v Tensor, headDim int, scale float32)
	// Pool averages squares of patches.
	Pool(p Pool)
	// LayerNorm is the norm that subtracts the mean.
	LayerNorm(n LayerNorm)
	// Clamp limits x to [low, high]. dst may be x.
	Clamp(dst, x Tensor, low, high float32)

	// Copy copies between tensors of one shape and format.
	Copy(dst, src Tensor)
	// Gather sets dst[r] = src[rows[r]]. rows is I32 [dst.Rows, 1].
	Gather(dst, src, rows Tensor)

	// AllReduce replaces the dense tensor x by its sum over the ranks. Every rank
	// gets the same bits. It is not called with one rank, nor is AllGather.
	AllReduce(x Tensor)
	// AllGather sets dst's columns from rank*src.Cols on to that rank's src.
	// Both are dense and F32.
	AllGather(dst, src Tensor)

	// Sample picks and scores a token for each row of logits.
	Sample(s Sampling)
	// Accept finds where each sequence goes on after its drafts are verified.
	Accept(a Acceptance)
	// Chain gives sequences the tokens that the round before picked for them.
	Chain(c Chaining)
	// Argmax sets dst[r], I32 [rows, 1], to the lowest index of the largest of
	// the F32 logits[r]. With NaN among them it is still some valid index.
	Argmax(dst, logits Tensor)
	// ArgmaxPart is Argmax over the part of a vocabulary that begins at firstID. It
	// sets dst[r], dense F32 [rows, BestCols], to the largest logit and its token.
	ArgmaxPart(dst, logits Tensor, firstID int)
	// ArgmaxMerge sets dst[r], I32 [rows, 1], to what Argmax gives for the whole
	// vocabulary. bests is dense, and has the results of ArgmaxPart side by side, in
	// the order of the parts.
	ArgmaxMerge(dst, bests Tensor)
}

// Activation is the function on an MLP's gate.
type Activation uint8

// The activations.
const (
	// GELU is ½z(1 + tanh(√(2/π)(z + 0.044715z³))).
	GELU Activation = iota
	// SiLU is z / (1 + exp(-z)).
	SiLU
)

// Residual ends one block of a layer and begins the next:
//
//	X    = (X + Norm(Y, PostGain)) * Scale
//	Next = Norm(X, NextGain)
//
// Without PostGain, Y is added as it is. Next and NextGain are given or left
// out together, and Next may be Y.
type Residual struct {
	X, Y, PostGain Tensor
	Scale          float32
	Next, NextGain Tensor
	Eps            float32
	// Fork and Join are optional, and exclude each other. Fork needs Next.
	Fork Fork
	Join Join
}

// Fork makes the inputs of blocks that run beside the next one: Outs[i] = Norm(X, Gains[i]).
type Fork struct{ Outs, Gains [2]Tensor }

// Given reports whether f is not left out.
func (f Fork) Given() bool { return f.Outs[0].Given() }

// Join ends two blocks that ran side by side. Norm(Y, YGain) + Norm(Z, ZGain) takes Y's
// place in a [Residual], which then needs a PostGain.
type Join struct{ YGain, Z, ZGain Tensor }

// Given reports whether j is not left out.
func (j Join) Given() bool { return j.Z.Given() }

// Experts sets, for each row,
//
//	Out = Σ share(e) * Scales[e] * Down[e]·(act(Gate[e]·In) ⊙ Up[e]·In)
//
// over the Chosen experts with the largest Logits (the lower index on a tie),
// where share is the softmax over those alone. A row with NaN logits may choose
// any experts.
type Experts struct {
	Out, In Tensor
	// Logits is F32 [rows, experts] and Scales is [1, experts].
	Logits, Scales Tensor
	// GateUp is [experts*2*width, hidden]: for each expert its gate, then its up.
	// Down is [experts*hidden, width].
	GateUp, Down Matrix
	Chosen       int
	Activation   Activation
	// Scratch is dense F32 [rows*Chosen, 3*width+2*hidden], to use at will.
	Scratch Tensor
}

// LayerNorm sets each row of Out to (z - mean(z)) / sqrt(variance(z) + Eps) ⊙ Gain + Bias,
// where z is that row of In plus InBias. InBias is optional.
type LayerNorm struct {
	Out, In            Tensor
	InBias, Gain, Bias Tensor
	Eps                float32
}

// Pool sets each row of Out to (mean*Scale - Bias) ⊙ Gain, for the mean of one
// square of Side x Side rows of In. In is a grid Width patches wide, and both
// grids are in row-major order. Bias and Gain are given or left out together.
type Pool struct {
	Out, In     Tensor
	Width, Side int
	Scale       float32
	Bias, Gain  Tensor
}
