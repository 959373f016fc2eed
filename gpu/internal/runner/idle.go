package runner

import "troupe/gpu/internal/ops"

// idle is the ops.Math of a rehearsal: it computes nothing.
type idle struct{}

func (idle) Embed(ops.Tensor, ops.Matrix, ops.Tensor, int, float32)                    {}
func (idle) Norm(_, _, _ ops.Tensor, _ float32)                                        {}
func (idle) Linear(_, _ ops.Tensor, _ ops.Matrix)                                      {}
func (idle) GatedLinear(_, _ ops.Tensor, _ ops.Matrix, _ ops.Activation, _ ops.Tensor) {}
func (idle) Gate(_, _, _ ops.Tensor, _ ops.Activation)                                 {}
func (idle) Add(ops.Residual)                                                          {}
func (idle) Route(ops.Experts)                                                         {}
func (idle) Experts(ops.Experts)                                                       {}
func (idle) WriteKV(ops.Heads, *ops.Batch, ops.KV)                                     {}
func (idle) Attend(_, _ ops.Tensor, _ *ops.Batch, _ ops.KV, _ float32)                 {}
func (idle) RotatePatches(ops.Heads, int)                                              {}
func (idle) AttendAll(_, _, _, _ ops.Tensor, _ int, _ float32)                         {}
func (idle) Pool(ops.Pool)                                                             {}
func (idle) LayerNorm(ops.LayerNorm)                                                   {}
func (idle) Clamp(_, _ ops.Tensor, _, _ float32)                                       {}
func (idle) Copy(_, _ ops.Tensor)                                                      {}
func (idle) Gather(_, _, _ ops.Tensor)                                                 {}
func (idle) AllReduce(ops.Tensor)                                                      {}
func (idle) AllGather(_, _ ops.Tensor)                                                 {}
func (idle) Sample(ops.Sampling)                                                       {}
func (idle) Accept(ops.Acceptance)                                                     {}
func (idle) Chain(ops.Chaining)                                                        {}
func (idle) Argmax(_, _ ops.Tensor)                                                    {}
func (idle) ArgmaxPart(_, _ ops.Tensor, _ int)                                         {}
func (idle) ArgmaxMerge(_, _ ops.Tensor)                                               {}
