// Package quant reads quantized checkpoints into the few formats of [ops.Matrix].
//
// [Read] finds a folder's [Config], and refuses by name a format that no reader
// knows. It needs no weights. [Config.Open] then finds one module's tensors, and
// checks their types and shapes against the config. The resulting [Layer] hands out
// any block of the weight as [ops.QuantizedRows].
//
// The tensors decide whether a module is quantized, and the config says how. Scales
// for activations are not read, since products take activations as they are.
//
// Each family of checkpoints has one file. To add a family, write a function that
// turns its config into a [chooser], and list it in [methods].
package quant
