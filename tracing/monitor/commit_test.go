package monitor

import (
	"testing"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/otlptest"
)

// BenchmarkDecodeStep commits the records of one decode step of 64 requests, with
// everything on but the checker.
func BenchmarkDecodeStep(b *testing.B) {
	s, step := decodeStep(b)
	for b.Loop() {
		for _, records := range step {
			s.pass(records...)
		}
	}
}

// BenchmarkDecodeStepAndItsReaders adds what happens outside the transitions: the journal,
// its search for stalls, and the metrics.
func BenchmarkDecodeStepAndItsReaders(b *testing.B) {
	s, step := decodeStep(b)
	for b.Loop() {
		for _, records := range step {
			s.pass(records...)
		}
		locked(s.Monitor, s.engines[0].metrics.Layout)
	}
}

func decodeStep(b *testing.B) (s *script, step [][]tracing.Record) {
	const requests = 64
	s = play(b, Config{OTLPEndpoint: otlptest.Start(b).GRPC})
	frame := &messages.Step{}
	step = [][]tracing.Record{
		{
			{Actor: tracing.Scheduler, From: tracing.Planning, Event: "plan", To: tracing.Stepping, Detail: &tracing.Planned{Step: frame}},
			{Actor: tracing.Scheduler, From: tracing.Stepping, To: tracing.Stepping, Detail: &tracing.Census{}},
		},
		{{Actor: tracing.Worker, From: tracing.Ready, Event: "step", To: tracing.Busy, Detail: &tracing.Dispatched{}}},
		{{Actor: tracing.Worker, From: tracing.Busy, Event: "done", To: tracing.Ready}},
		{{Actor: tracing.Scheduler, From: tracing.Stepping, Event: "done", To: tracing.Planning, Detail: &tracing.Stepped{Tokens: requests}}},
	}
	for request := uint64(1); request <= requests; request++ {
		s.arrive(request)
		s.decode(request)
		frame.Rows = append(frame.Rows, messages.Row{Request: request, Tokens: []int32{0}})
		step = append(step, []tracing.Record{{
			Actor: tracing.Request, ID: request, From: tracing.Decoding, To: tracing.Decoding, Detail: &tracing.Advanced{Delivered: 1},
		}})
	}
	b.ReportAllocs()
	return s, step
}
