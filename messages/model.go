package messages

// DType names a number format for compute, weights or KV.
type DType string

// The number formats.
const (
	Float32  DType = "float32"
	BFloat16 DType = "bfloat16"
	// FP8 is e4m3.
	FP8 DType = "fp8"
)

// Setup is what every keeper and worker of one server is told.
type Setup struct {
	// ModelDir and DrafterDir are local folders. DrafterDir is empty without
	// speculation.
	ModelDir, DrafterDir string
	// DummyWeights makes random weights from Seed and reads no weight file.
	DummyWeights bool
	// Seed decides the random weights.
	Seed uint64
	// Compute and KV are resolved formats. Quantization is empty, or the value of
	// --quantization: a format to convert to, such as FP8, or the checkpoint's own.
	Compute, KV, Quantization DType
	// LanguageOnly leaves the vision tower out.
	LanguageOnly bool

	// DeviceIDs has the GPU of each rank and may repeat. On CPU only its
	// length, the number of ranks, counts.
	DeviceIDs []int
	// AllDeviceIDs has the DeviceIDs of every engine in turn. It is nil if there is only one.
	AllDeviceIDs []int
	// MemoryShare is how much of a card its keepers and workers may use together.
	MemoryShare float64
	// KVBytes fixes the device pool of each rank. Zero sizes it by MemoryShare.
	KVBytes int64
	// KVIsDefault says that no flag gave KVBytes, so a small machine may take less.
	KVIsDefault bool
	// HostBytes is the host tier, summed over the ranks of all engines. Zero means no host tier.
	HostBytes int64

	// MaxStepTokens and MaxStepRows bound a Step; slots are below MaxStepRows.
	MaxStepTokens, MaxStepRows int
	// MaxContextTokens bounds a position.
	MaxContextTokens int
	// DraftTokens is the most drafts in a row of a step.
	DraftTokens int
	// ForcedAcceptance, when positive, is the chance that a draft is accepted
	// whatever it is. It serves benchmarks on dummy weights.
	ForcedAcceptance float64
	// Eager turns CUDA graphs off.
	Eager bool
	// Deterministic gives a row the same bits in any batch on a GPU, as it always has on CPU.
	Deterministic bool
	// AsyncScheduling sends the workers their next step while one runs.
	AsyncScheduling bool

	// The front fills in the rest once, so that a child that starts days later finds
	// what the first did. Without them a child looks for itself.

	// Build is that of the children's program.
	Build Build
	// Configs has the settings files that describe the model, by path. A file that
	// does not exist is empty.
	Configs map[string][]byte
	// Shards has the weights' files, by folder.
	Shards map[string][]Shard
	// AvailableBytes is the host memory that was free before any child started.
	AvailableBytes int64
}

// Ranks returns the tensor-parallel size.
func (s Setup) Ranks() int { return len(s.DeviceIDs) }

// AllDevices returns the GPU of each rank of each engine.
func (s Setup) AllDevices() []int {
	if s.AllDeviceIDs == nil {
		return s.DeviceIDs
	}
	return s.AllDeviceIDs
}

// AllRanks counts the ranks of all engines. They share the machine's cores and memory.
func (s Setup) AllRanks() int { return len(s.AllDevices()) }

// EngineCount returns the data-parallel size.
func (s Setup) EngineCount() int { return max(1, s.AllRanks()/max(1, s.Ranks())) }

// ForEngine returns what the children of one engine are told.
func (s Setup) ForEngine(engine int) Setup {
	ranks := s.Ranks()
	s.DeviceIDs = s.AllDevices()[engine*ranks : (engine+1)*ranks]
	return s
}

// Model is what the front knows of a checkpoint without reading its weights.
type Model struct {
	// Architecture is config.json's model_type.
	Architecture string
	// VocabularySize counts the token ids.
	VocabularySize int
	// MaxContextTokens is the longest context that the model supports.
	MaxContextTokens int
	// EndTokens are the end-of-sequence ids that config.json names.
	EndTokens []int32
	// Layout says how the model's KV is cut into pages.
	Layout Layout
	// WeightBytes is what one rank holds, drafter and vision tower included.
	WeightBytes int64
	// Vision is nil for a model that takes no images.
	Vision *Vision
	// Notices has a sentence for each thing in the checkpoint that a user may not expect.
	Notices []string
}

// SoftTokenBudgets are the budgets for one image that a user may choose.
var SoftTokenBudgets = []int{70, 140, 280, 560, 1120}

// Vision says how images enter a prompt.
type Vision struct {
	// ImageToken marks each soft token; BeginToken and EndToken surround them.
	ImageToken, BeginToken, EndToken int32
	// A soft token covers a square of PatchPixels*PoolPatches pixels a side.
	PatchPixels, PoolPatches int
	// SoftTokens is the default budget for one image.
	SoftTokens int
	// MaxSidePatches is the longest side that the tower can place.
	MaxSidePatches int
}
