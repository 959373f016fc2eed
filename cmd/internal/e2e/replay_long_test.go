//go:build long

package e2e

import (
	"fmt"
	"image/color"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"troupe/actors/sim/planted"
	"troupe/messages"
	"troupe/tracing/report"
)

// TestReplayReachesThePlantedBugs gives real servers each bug of the scheduler and the cache,
// and traffic until the checker stops it. The file must then replay to the same violation with
// the bug, and to none without. The first bug is the one that troupe was made for, and -short
// takes only that.
func TestReplayReachesThePlantedBugs(t *testing.T) {
	const leastShare = 0.8
	bugs := planted.ViolationsOfSchedulerAndCache()
	if testing.Short() {
		bugs = bugs[:1]
	}
	program := planted.Build(t, "troupe/cmd/troupe")
	var reached, replayed int
	for i, bug := range bugs {
		t.Run(bug.Name, func(t *testing.T) {
			env := []string{planted.Variable + "=" + bug.Name}
			path, cause := provoke(t, program, env)
			if path == "" && i > 0 {
				t.Skip("this traffic does not reach it")
			}
			reached++
			began := time.Now()
			_, verdict, code := replayWith(t, program, env, path)
			t.Logf("%s\nafter %.1f s: %s", cause, time.Since(began).Seconds(), verdict)
			if code == 1 && strings.HasPrefix(verdict, "The replay reached the same fault") {
				replayed++
			} else if i == 0 {
				t.Error("the original bug must be reached and replayed")
			}
			if output, verdict, code := replayWith(t, binary, nil, path); code != 0 || !strings.HasPrefix(verdict, "The replay ended clean") {
				t.Errorf("without the bug, exit code %d:\n%s", code, output)
			}
		})
	}
	t.Logf("traffic reached %d of %d bugs, and %d of those replayed", reached, len(bugs), replayed)
	if float64(replayed) < leastShare*float64(reached) {
		t.Error("too few")
	}
}

// provoke returns the file of the first violation that it can cause, or "" if there is none.
func provoke(t *testing.T, program string, env []string) (path, cause string) {
	const rounds = 24
	command := exec.Command(program, serveArgs(miniModel, ranks(2), speculation(4), devicePages(72), hostPages(300),
		"--max-num-batched-tokens=96", "--max-num-seqs=4", "--scheduling-policy=priority", "--enable-fault-injection")...)
	command.Env = append(os.Environ(), env...)
	s := attach(launchCommand(t, command))
	s.waitReady()
	s.withHostTier()
	s.comeBackToOldestPrompt()
	if !s.violated() {
		s.post("/v1/completions", body{"prompt": []string{notes(0, 60), notes(0, 80)}, "n": 2, "temperature": 1, "max_tokens": 8}.String())
	}
	dice := rand.New(rand.NewPCG(1, 0))
	for round := 0; round < rounds && !s.violated(); round++ {
		s.provokeOnce(dice, round)
	}
	if !s.violated() {
		return "", ""
	}
	var file report.IncidentFile
	s.await("the violation has a file", func() bool {
		files := s.waitIncidentFiles(1)
		at := slices.IndexFunc(files, func(f report.IncidentFile) bool { return strings.HasPrefix(f.Cause, "invariant ") })
		file = files[max(0, at)]
		return at >= 0
	})
	return s.download(file), file.Cause
}

// comeBackToOldestPrompt asks for a prompt again when more and more of it has gone to the
// host tier. The rest is then the next to be evicted, as in the original bug.
func (s *server) comeBackToOldestPrompt() {
	for pushedTokens := 40; pushedTokens <= 240; pushedTokens += 40 {
		for _, text := range []string{notes(0, 300), notes(1, 300), notes(pushedTokens, pushedTokens), notes(0, 300)} {
			c := s.open(oneToken(ask(text)))
			s.await("it has ended", func() bool { return c.ended() || s.violated() })
			if s.violated() {
				return
			}
		}
	}
}

func (c *call) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (s *server) violated() bool { return s.state().Violations > 0 }

var provokingFaults = []cacheFault{
	injected(messages.FaultTransfer, true), injected(messages.FaultScheduler, true), deviceFault, lastKeepersDeath,
	{"a worker's death", true, func(s *server) { s.kill(s.state().Workers[0], syscall.SIGKILL) }},
}

// provokeOnce sends requests that share prefixes and do not all fit, and returns at the first
// violation. From the fourth round on, a fault that is no violation hits them too.
func (s *server) provokeOnce(dice *rand.Rand, round int) {
	const requests, calmRounds = 8, 3
	var calls []*call
	for range requests {
		c := s.open(provokingRequest(s.t, dice))
		defer c.cancel()
		if dice.IntN(4) == 0 {
			time.AfterFunc(time.Duration(dice.IntN(300))*time.Millisecond, c.cancel)
		}
		calls = append(calls, c)
	}
	ended := func() (count int) {
		for _, c := range calls {
			if c.ended() {
				count++
			}
		}
		return count
	}
	s.await("some requests have ended", func() bool { return ended() >= 2 || s.violated() })
	if round >= calmRounds && !s.violated() {
		s.waitReady()
		provokingFaults[round%len(provokingFaults)].cause(s)
	}
	s.await("all have ended", func() bool { return ended() == requests || s.violated() })
}

func provokingRequest(t testing.TB, dice *rand.Rand) body {
	request := ask(notes(dice.IntN(6), 300))
	switch dice.IntN(8) {
	case 0, 1:
		// The image comes last, so that the prompt's last whole block may end inside it.
		request = askAboutSquare(t, 128, 128, []color.RGBA{red, blue}[dice.IntN(2)])
		parts := request["messages"].([]body)[0]["content"].([]body)
		parts[1]["text"] = filler(0, 10*dice.IntN(2))
		slices.Reverse(parts)
	case 2:
		request = ask(fmt.Sprintf("Count from %d to 999.", dice.IntN(3))).with(body{"n": 3, "temperature": 1})
	case 3:
		request = ask(notes(dice.IntN(6), 60)).with(body{"n": 2, "temperature": 1, "prompt_logprobs": 1})
	}
	if dice.IntN(8) == 0 {
		request["cache_salt"] = "other"
	}
	return request.with(body{"max_tokens": 1 + dice.IntN(40), "ignore_eos": true, "priority": dice.IntN(4) / 3, "stream": false})
}
