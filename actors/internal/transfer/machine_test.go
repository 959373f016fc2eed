package transfer

import (
	"testing"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/script"
	"troupe/messages"
)

var (
	frame = &messages.Copy{ID: 1, Epoch: 1}
	done  = &messages.CopyDone{}
	words = script.Words{
		"born": mail.Born{}, "started": mail.CopyStarted{}, "cancel": mail.Cancel{}, "crash": mail.Crashed{},
		"done-0": mail.CopyDone{Report: done}, "done-1": mail.CopyDone{Rank: 1, Report: done},
		"error-0":      mail.CopyDone{Report: &messages.CopyDone{Error: "bad page"}},
		"crash-done-1": mail.Crashed{Lost: mail.CopyDone{Rank: 1, Report: done}},
	}
)

// play starts with a copy that two keepers have been given.
func play(t *testing.T, lines string) {
	t.Helper()
	script.Play(t, New(mail.StartTransfer{Copy: frame}, 2), words, `
		born      -> queued  [keeper.Forward(Copy) keeper.Forward(Copy)]
		started*2 -> copying []`+lines)
}

func TestCommitsOnlyWhenEveryRankHas(t *testing.T) {
	play(t, `
		done-1*2 -> copying   []
		done-0   -> committed [scheduler.TransferEnded(committed) Retire]`)
}

func TestCancelledCopyRunsToItsEnd(t *testing.T) {
	play(t, `
		done-0   -> copying  []
		cancel*2 -> unwanted []
		done-1   -> failed   [scheduler.TransferEnded(abandoned) Retire]`)
}

func TestOneRanksErrorWaitsForTheOther(t *testing.T) {
	play(t, `
		error-0 -> copying []
		done-1  -> failed  [scheduler.TransferEnded(broken) Retire]`)
}

func TestPanicsLoseNoReport(t *testing.T) {
	play(t, `
		done-0       -> copying  []
		crash        -> unwanted []
		crash-done-1 -> failed   [scheduler.TransferEnded(abandoned) Retire]`)
}

func TestInjectedFaultCostsOnlyTheResult(t *testing.T) {
	script.Play(t, New(mail.StartTransfer{Copy: frame, Crash: true}, 2), words, `
		born    -> unwanted [panic keeper.Forward(Copy) keeper.Forward(Copy)]
		started -> unwanted []
		done-0  -> unwanted []
		done-1  -> failed   [scheduler.TransferEnded(abandoned) Retire]`)
}
