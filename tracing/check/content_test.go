package check

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"troupe/messages"
	"troupe/tracing"
)

// In these scripts the engine has one rank, and a window of 16 tokens. Request 1
// computes a prompt of two blocks and a token. Blocks 1 and 2 are its full blocks,
// and 3 and 4 its window blocks. Block n lies on page n.
const promptTokens = 33

type prompt = tracing.Prompted

// story returns request 1's prompt, after any changes.
func story(changes ...func(*prompt)) *prompt {
	p := &prompt{Salt: "pepper", Images: []messages.Image{{Hash: messages.Hash{1}, Start: 2, Tokens: 4}}}
	for token := range int32(promptTokens) {
		p.Tokens = append(p.Tokens, token)
	}
	for _, change := range changes {
		change(p)
	}
	return p
}

// namesOf returns the right names of a story's two blocks.
func namesOf(p *prompt) []*tracing.Content {
	head := &tracing.Content{
		Tokens: [16]int32(p.Tokens), Salt: p.Salt, Images: []tracing.ImageKey{{Hash: p.Images[0].Hash, Offset: p.Images[0].Start}},
	}
	head.Hash = sha256.Sum256(fmt.Append(nil, *head))
	next := &tracing.Content{Tokens: [16]int32(p.Tokens[16:]), Parent: head.Hash}
	next.Hash = sha256.Sum256(fmt.Append(nil, *next))
	return []*tracing.Content{head, next}
}

func ofRequest(number uint64) tracing.Owner { return tracing.Owner{Actor: tracing.Request, ID: number} }

func arrives(number uint64, p *prompt) script {
	return slices.Concat(script{
		{Actor: tracing.Request, ID: number, From: tracing.New, To: tracing.Waiting},
		{Actor: tracing.Request, ID: number, From: tracing.Waiting, To: tracing.Waiting, Detail: p},
	}, note(&tracing.Enqueued{Request: number, Tokens: promptTokens}))
}

// onPair is a record of a sequence's two blocks, numbered from id.
func onPair(owner tracing.Owner, action tracing.BlockAction, g messages.Group, id tracing.BlockID, contents ...*tracing.Content) script {
	detail := &tracing.Blocks{Action: action, Group: g, Owner: owner}
	for i := range 2 {
		entry := tracing.Block{ID: id + tracing.BlockID(i), Index: i, Pages: []messages.Page{messages.Page(id) + messages.Page(i)}}
		if contents != nil {
			entry.Content = contents[i]
		}
		detail.Blocks = append(detail.Blocks, entry)
	}
	return note(detail)
}

func runs(step uint64, row messages.Row, picks ...int32) script {
	return slices.Concat(
		note(&tracing.Planned{Step: &messages.Step{ID: step, Epoch: 1, Generation: 1, Rows: []messages.Row{row}}}),
		child(tracing.Worker, 0, tracing.Ready, &tracing.Returned{ID: step}),
		note(&tracing.Stepped{Step: step, Kept: []int{len(row.Tokens)}, Results: []messages.RowResult{{Tokens: picks}}}))
}

// computes has a new request fill the four blocks from id on, in the step of its number.
func computes(number uint64, p *prompt, id tracing.BlockID) script {
	page := messages.Page(id)
	return slices.Concat(arrives(number, p), note(&tracing.Placed{Request: number, Tokens: promptTokens}),
		onPair(ofRequest(number), tracing.Allocate, messages.Full, id), onPair(ofRequest(number), tracing.Allocate, messages.Window, id+2),
		runs(number, messages.Row{
			Request: number, Start: &messages.Start{}, Tokens: p.Tokens[:32],
			Tables: [messages.MaxGroups]messages.Table{{Pages: []messages.Page{page, page + 1}}, {Pages: []messages.Page{page + 2, page + 3}}},
		}))
}

func publishes(number uint64, id tracing.BlockID, names []*tracing.Content) (s script) {
	for g := range messages.Group(messages.MaxGroups) {
		id := id + 2*tracing.BlockID(g)
		s = slices.Concat(s, onPair(ofRequest(number), tracing.Commit, g, id, names...), onPair(ofRequest(number), tracing.Publish, g, id))
	}
	return s
}

// hits has request 3 resume after the given blocks.
func hits(p *prompt, ids ...tracing.BlockID) script {
	return slices.Concat(arrives(3, p), actOn(ofRequest(3), tracing.Hold, ids...), resumes)
}

var (
	twoGroups = note(&tracing.Began{
		Layout: messages.Layout{PagesPerBlock: [messages.MaxGroups]int{1, 1}, WindowTokens: 16}, Ranks: 1,
		Pages: [messages.Tiers]int{16, 16}, MaxStepTokens: 64, MaxStepRows: 2, DraftTokens: 1,
	})
	computed = slices.Concat(twoGroups, computes(1, story(), 1))
	cached   = slices.Concat(computed, publishes(1, 1, namesOf(story())))
	resumes  = note(&tracing.Placed{Request: 3, HitTokens: 32, Tokens: promptTokens})
)

// stores has a transfer copy a sequence's second window block to block 10.
func stores(source tracing.BlockID) script {
	pages := []messages.Page{10}
	return slices.Concat(act(copier, tracing.Hold, source),
		note(&tracing.Blocks{
			Action: tracing.Allocate, Group: messages.Window, Tier: messages.Host, Owner: copier,
			Blocks: []tracing.Block{{ID: 10, Index: 1, Pages: pages}},
		}),
		note(&tracing.Ordered{Copy: &messages.Copy{
			ID: 1, Epoch: 1, To: messages.Host, Source: []messages.Page{messages.Page(source)}, Destination: pages,
		}}))
}

// loads stores a window block as block 10, and has request 3 resume while that is
// loaded to block 11.
func loads(source tracing.BlockID, name *tracing.Content) script {
	loader := tracing.Owner{Actor: tracing.Transfer, ID: 2}
	return slices.Concat(stores(source),
		child(tracing.Keeper, 0, tracing.Ready, &tracing.Returned{ID: 1}), note(&tracing.Copied{Transfer: 1, OK: true}),
		note(&tracing.Blocks{Action: tracing.Commit, Owner: copier, Blocks: []tracing.Block{{ID: 10, Content: name}}}),
		arrives(3, story()), actOn(ofRequest(3), tracing.Hold, 1, 2),
		note(&tracing.Blocks{
			Action: tracing.Allocate, Group: messages.Window, Owner: ofRequest(3),
			Blocks: []tracing.Block{{ID: 11, Index: 1, Pages: []messages.Page{11}}},
		}),
		actOn(loader, tracing.Hold, 10, 11),
		note(&tracing.Ordered{Copy: &messages.Copy{ID: 2, Epoch: 1, Source: []messages.Page{10}, Destination: []messages.Page{11}}}),
		resumes)
}

// salted is a story whose tokens are all the same as request 1's.
var salted = story(func(p *prompt) { p.Salt = "salt" })

// bothCached has request 2's salted story in blocks 5 to 8, under the given names.
func bothCached(names []*tracing.Content) script {
	return slices.Concat(cached, computes(2, salted, 5), publishes(2, 5, names))
}

// colliding are the names of the salted story under a hash that ignores the salt.
func colliding() []*tracing.Content {
	names := namesOf(story())
	names[0].Salt = salted.Salt
	return names
}

func misnamed(change func(names []*tracing.Content)) []*tracing.Content {
	names := namesOf(story())
	change(names)
	return names
}

var contentFaults = []fault{
	breaks(hitsAreValid, "a hit has another token", cached, hits(story(func(p *prompt) { p.Tokens[31]++ }), 1, 2, 4)),
	breaks(hitsAreValid, "a hit has another salt", cached, hits(salted, 1, 2, 4)),
	breaks(hitsAreValid, "a hit has another image", cached, hits(story(func(p *prompt) { p.Images[0].Hash[0]++ }), 1, 2, 4)),
	breaks(hitsAreValid, "a hit has the image elsewhere", cached, hits(story(func(p *prompt) { p.Images[0].Start++ }), 1, 2, 4)),
	breaks(hitsAreValid, "a hit has an image that the prompt lacks", cached, hits(story(func(p *prompt) { p.Images = nil }), 1, 2, 4)),
	breaks(hitsAreValid, "a hit is longer than the request", cached, hits(story(func(p *prompt) { p.Tokens = p.Tokens[:20] }), 1, 2, 4)),
	breaks(hitsAreValid, "a hit's second block has another parent", bothCached(namesOf(salted)), hits(story(), 1, 6, 4)),
	breaks(hitsAreValid, "a hit's window is another prompt's", bothCached(namesOf(salted)), hits(story(), 1, 2, 8)),
	breaks(hitsAreValid, "a hit loads another prompt's window", bothCached(namesOf(salted)), loads(8, namesOf(salted)[1])),
	breaks(hitsAreValid, "a foreign full block has the right name", bothCached(colliding()), hits(story(), 1, 6, 4)),
	breaks(hitsAreValid, "a foreign host block has the right name", bothCached(colliding()), loads(8, colliding()[1])),

	breaks(findableIsFinal, "a name has another parent", computed,
		onPair(first, tracing.Commit, messages.Full, 1, misnamed(func(names []*tracing.Content) { names[1].Parent[0]++ })...)),
	breaks(findableIsFinal, "a name lacks the salt", computed,
		onPair(first, tracing.Commit, messages.Full, 1, misnamed(func(names []*tracing.Content) { names[0].Salt = "" })...)),
	breaks(findableIsFinal, "a name lacks an image", computed,
		onPair(first, tracing.Commit, messages.Full, 1, misnamed(func(names []*tracing.Content) { names[0].Images = nil })...)),
	breaks(findableIsFinal, "the groups name a block differently", computed, onPair(first, tracing.Commit, messages.Full, 1, namesOf(story())...),
		onPair(first, tracing.Commit, messages.Window, 3, misnamed(func(names []*tracing.Content) { names[1].Hash[0]++ })...)),
	breaks(findableIsFinal, "a block is named before its parent", computed,
		note(&tracing.Blocks{Action: tracing.Commit, Owner: first, Blocks: []tracing.Block{{ID: 2, Content: namesOf(story())[1]}}})),
	breaks(hitsAreValid, "a hit lacks the window's first block", cached, hits(story(), 1, 2, 3)),

	breaks(tokensOnce, "a token is delivered before any pick", computed, delivers(70)),
	breaks(tokensOnce, "another token is delivered", picked, delivers(70, 72)),
	breaks(tokensOnce, "a pick is delivered twice", picked, delivers(70), delivers(70)),
	breaks(tokensOnce, "a pick is left out", picked, delivers(71)),
	breaks(tokensOnce, "a pick of an earlier try is delivered", picked, delivers(70), submittedAgain, delivers(71)),
	breaks(tokensOnce, "a token is counted but never delivered", picked, advanced(1, 0), advanced(1, 1)),
	breaks(tokensOnce, "the last token is never delivered", picked, delivers(70), stops(2)),
	breaks(tokensOnce, "a token is delivered after the ending", picked, delivers(70), stops(1), delivers(71)),
	breaks(tokensOnce, "a move leaves a delivered token behind", picked, delivers(70), departs(0)),
	breaks(tokensOnce, "a token is delivered after a move", picked, delivers(70), departs(1), delivers(71)),
	breaks(tokensOnce, "a request moves after its ending", picked, delivers(70), stops(1), departs(1)),
	breaks(tokensOnce, "a move brings fewer tokens than the client has",
		byRequest(0, tracing.New, tracing.Recovering, &tracing.Joined{OutputTokens: 2}),
		byRequest(0, tracing.Recovering, tracing.Recovering, &tracing.Prompted{Output: []int32{70}}),
		byRequest(1, tracing.Recovering, tracing.Recovering, &tracing.Submitted{})),
}

func departs(tokens int) script {
	return byRequest(1, tracing.Decoding, tracing.Moving, &tracing.Departed{OutputTokens: tokens})
}

func delivers(tokens ...int32) script {
	return byRequest(1, tracing.Decoding, tracing.Decoding, &tracing.Delivered{Tokens: tokens})
}

func stops(tokens int) script {
	return byRequest(1, tracing.Decoding, tracing.Draining, &tracing.Ended{Reason: messages.ReasonStop, OutputTokens: tokens})
}

// picks has request 1 compute the last token of its prompt, and a draft that is accepted.
func picks(draft, next int32) script {
	row := messages.Row{Request: 1, Position: 32, Tokens: []int32{32, draft}, Drafts: 1, Sample: true}
	var s script
	for g := range messages.Group(messages.MaxGroups) {
		pages := []messages.Page{5 + messages.Page(g)}
		row.Tables[g] = messages.Table{FirstBlock: 2, Pages: pages}
		s = slices.Concat(s, note(&tracing.Blocks{
			Action: tracing.Allocate, Group: g, Owner: first, Blocks: []tracing.Block{{ID: 5 + tracing.BlockID(g), Index: 2, Pages: pages}},
		}))
	}
	return slices.Concat(s, runs(2, row, draft, next))
}

var (
	picked         = slices.Concat(computed, picks(70, 71))
	submittedAgain = slices.Concat(actOn(first, tracing.Release, 1, 2, 3, 4, 5, 6), actOn(first, tracing.Discard, 1, 2, 3, 4, 5, 6),
		note(&tracing.Displaced{Request: 1, Gone: true}), note(&tracing.Enqueued{Request: 1, Tokens: promptTokens + 1}))
)

func TestOwnContentAndRealPicksPass(t *testing.T) {
	for name, s := range map[string]script{
		"a hit on the device":        slices.Concat(cached, hits(story(), 1, 2, 4)),
		"a hit in the host tier":     slices.Concat(cached, loads(4, namesOf(story())[1])),
		"a prompt that parts later":  slices.Concat(cached, hits(story(func(p *prompt) { p.Tokens[32]++ }), 1, 2, 4)),
		"a hit with the other salt":  slices.Concat(bothCached(namesOf(salted)), hits(salted, 5, 6, 8)),
		"a stop inside a step":       slices.Concat(picked, advanced(1, 0), delivers(70), stops(1)),
		"both picks, one at a time":  slices.Concat(picked, delivers(70), advanced(1, 1), delivers(71), stops(2)),
		"an error after a lost pick": slices.Concat(picked, byRequest(1, tracing.Decoding, tracing.Draining, &tracing.Ended{OutputTokens: 2})),
	} {
		c := New()
		for i, record := range s {
			if violation := c.Check(&record); violation != nil {
				t.Errorf("%s: record %d: %v", name, i, violation)
				break
			}
		}
	}
}

func TestReportsNameNoTokenOrSalt(t *testing.T) {
	for _, f := range contentFaults {
		c := New()
		for _, record := range f.script {
			if v := c.Check(&record); v != nil && slices.ContainsFunc([]string{"pepper", "70", "71", "72"}, func(secret string) bool {
				return strings.Contains(v.Report(), secret)
			}) {
				t.Errorf("%s: %v", f.name, v)
			}
		}
	}
}

func TestOwnArithmeticAgreesWithTheLayout(t *testing.T) {
	for _, window := range []int{1, 2, 16, 17, 40, 1024} {
		layout := messages.Layout{PagesPerBlock: [messages.MaxGroups]int{1, 10}, WindowTokens: window}
		e := &epoch{Began: tracing.Began{Layout: layout}}
		for tokens := range 1200 {
			if own, theirs := e.firstRead(messages.Window, tokens), layout.FirstBlock(messages.Window, tokens); own != theirs {
				t.Fatalf("window %d, position %d: the first block is %d here and %d in the layout", window, tokens, own, theirs)
			}
			chunk := 1 + tokens%37
			if own, theirs := e.peakPages(tokens, chunk), layout.PeakPages(tokens, chunk); own != theirs {
				t.Fatalf("window %d, %d tokens by %d: the peak is %d here and %d in the layout", window, tokens, chunk, own, theirs)
			}
		}
	}
}
