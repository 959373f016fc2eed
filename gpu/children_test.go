package gpu_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"troupe/gpu/testmodel"
	"troupe/messages"
)

func TestNewWorkerGoesOnFromTheKeepersKV(t *testing.T) {
	a, r := answerNamed("recall-8"), newRig(t, setupFor(miniDir, 2))
	want, got := newRequest(a.Prompt, greedy, len(a.Tokens)), newRequest(a.Prompt, greedy, 2)
	r.generate(256, want)
	r.generate(256, got)
	r.startWorkers()
	got.id, got.maxTokens = 0, want.maxTokens
	r.generate(256, got)
	sameAnswer(t, got, want)
}

func TestChildrenAnswerPingsAndExitWithTheirSocket(t *testing.T) {
	r := newRig(t, setupFor(miniDir, 2))
	// Rank 0 alone gets a step, so it waits for a peer that never comes.
	r.workers[0].send(&messages.Step{Rows: []messages.Row{r.row(newRequest([]int32{2}, greedy, 1), 1)}})
	for i, child := range []*process{r.workers[0], r.workers[1], r.keepers[0]} {
		if i > 0 {
			child.send(&messages.Ping{Number: 7})
			if pong, _ := await[*messages.Pong](child); pong.Number != 7 {
				t.Errorf("got %+v", pong)
			}
		}
		_ = child.Close()
		if err := child.command.Wait(); err != nil {
			t.Errorf("child %d: %v", i, err)
		}
	}
}

func expectFailure(t *testing.T, child *process, cause string, damage messages.Damage) {
	t.Helper()
	if failure, _ := await[*messages.Failure](child); !strings.Contains(failure.Cause, cause) || failure.Damage != damage {
		t.Errorf("got %+v, want %q and damage %d", failure, cause, damage)
	}
	if child.command.Wait() == nil {
		t.Error("the child exited as if all were well")
	}
}

func TestWorkerReportsWhatEndsIt(t *testing.T) {
	r := newRig(t, setupFor(miniDir, 1))
	for _, c := range []struct {
		spoil  func(*messages.Step)
		cause  string
		damage messages.Damage
	}{
		{func(s *messages.Step) { s.Fault = true }, "fault", messages.DamageDevice},
		{func(s *messages.Step) { s.Rows[0].Tables[0].Pages = []messages.Page{1 << 30} }, "outside the pool", messages.DamageNone},
		{func(s *messages.Step) { s.Rows[0].Tables[1].Pages = nil }, "window pages do not cover", messages.DamageNone},
		{func(s *messages.Step) { s.Rows[0].Start = nil }, "does not hold", messages.DamageNone},
		{func(s *messages.Step) { s.Rows[0].Tokens = make([]int32, 2000) }, "exceed the limits", messages.DamageNone},
		{func(s *messages.Step) { s.Rows[0].Start.Sampling.Allowed = []int32{1 << 30} }, "internal error in troupe/", messages.DamageDevice},
	} {
		step := &messages.Step{Rows: []messages.Row{r.row(newRequest([]int32{2, 3}, greedy, 1), 2)}}
		c.spoil(step)
		r.workers[0].send(step)
		expectFailure(t, r.workers[0], c.cause, c.damage)
		r.startWorkers()
	}
}

func TestKeeperRefusesWhatCannotFit(t *testing.T) {
	large := generated(t, testmodel.Gemma31B).Model
	rewrite(t, filepath.Join(large, "config.json"), `"num_hidden_layers": 60`, `"num_hidden_layers": 1020`)
	for cause, change := range map[string]func(*messages.Setup){
		"would fit":               func(s *messages.Setup) { s.HostBytes = 1 << 50 },
		"--kv-cache-memory-bytes": func(s *messages.Setup) { s.KVBytes = 1 << 45 },
		"it must be at least":     func(s *messages.Setup) { s.KVBytes = 1000 },
		"does not fit":            func(s *messages.Setup) { s.ModelDir, s.DummyWeights, s.KVBytes = large, true, 0 },
	} {
		setup, keeper := setupFor(miniDir, 1), spawn(t)
		change(&setup)
		keeper.send(&messages.StartKeeper{Setup: setup})
		expectFailure(t, keeper, cause, messages.DamageNone)
	}
}

// A quantized checkpoint refuses --quantization fp8, so that must not be the advice.
func TestOnlyAPlainModelThatDoesNotFitIsToldToQuantize(t *testing.T) {
	const awq = `"quantization_config": {"quant_method": "awq"}, `
	for _, c := range []struct {
		settings string
		flag     messages.DType
		advised  bool
	}{{"", "", true}, {"", "fp8", false}, {awq, "", false}} {
		large := generated(t, testmodel.Gemma31B).Model
		config := filepath.Join(large, "config.json")
		rewrite(t, config, `"num_hidden_layers": 60`, `"num_hidden_layers": 1020`)
		rewrite(t, config, `"text_config"`, c.settings+`"text_config"`)
		setup, keeper := setupFor(large, 1), spawn(t)
		setup.DummyWeights = true
		setup.KVBytes = 0
		setup.AvailableBytes = 1 << 30
		setup.Quantization = c.flag
		keeper.send(&messages.StartKeeper{Setup: setup})
		failure, _ := await[*messages.Failure](keeper)
		if !strings.Contains(failure.Cause, "does not fit") || strings.Contains(failure.Cause, "--quantization fp8") != c.advised {
			t.Errorf("%+v: got %q", c, failure.Cause)
		}
	}
}

func TestNonFiniteLogitsMarkOnlyTheirRow(t *testing.T) {
	dir := generated(t, testmodel.SmallLlama).Model
	path := filepath.Join(dir, "model.safetensors")
	data := must(os.ReadFile(path))
	// The embedding table comes first, so this is the row of token 0.
	start := bytes.Index(data, []byte("}}")) + 2
	copy(data[(start+7)&^7:], bytes.Repeat([]byte{0xFF}, 64))
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, setupFor(dir, 1))
	good, bad := newRequest([]int32{5, 6}, greedy, 1), newRequest([]int32{0, 6}, greedy, 1)
	bad.slot = 1
	goodRow, badRow := r.row(good, 2), r.row(bad, 2)
	if results := r.step(0, goodRow, badRow); results[0].NonFinite || !results[1].NonFinite {
		t.Errorf("got %+v", results)
	}
	if results := r.step(0, r.chainedRow(good, goodRow, 0), r.chainedRow(bad, badRow, 0)); results[0].NonFinite || !results[1].NonFinite {
		t.Errorf("the rows chained to them got %+v", results)
	}
}

func TestDummyWeightsStayFiniteThroughSixtyLayers(t *testing.T) {
	folders := generated(t, testmodel.TenToOne)
	rewrite(t, filepath.Join(folders.Model, "config.json"), `"num_hidden_layers": 12`, `"num_hidden_layers": 60`)
	setup := withDrafter(setupFor(folders.Model, 2), folders.Drafter, 2)
	setup.DummyWeights = true
	q := newRequest(randomTokens(1, 20), greedy, 4)
	newRig(t, setup).generate(64, q)
	if top := q.scores[0].Top; top[0].Logprob <= top[2].Logprob {
		t.Errorf("the logits are flat: %v", top)
	}
}
