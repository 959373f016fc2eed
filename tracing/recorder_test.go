package tracing

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"troupe/messages"
)

// refuser finds a violation in every eviction.
type refuser struct{ checked int }

func (r *refuser) Check(record *Record) *Violation {
	r.checked++
	if blocks, ok := record.Detail.(*Blocks); ok && blocks.Action == Evict {
		return &Violation{Invariant: 2, Name: "held", Problem: "evicted", Request: 7, Blocks: []BlockID{blocks.Blocks[0].ID}}
	}
	return nil
}

const secretToken = 987654

func blocksRecord(action BlockAction, request uint64, ids ...BlockID) Record {
	detail := &Blocks{Action: action, Owner: Owner{Request, request}}
	for _, id := range ids {
		detail.Blocks = append(detail.Blocks, Block{ID: id, Content: &Content{Tokens: [messages.BlockTokens]int32{secretToken}}})
	}
	return Record{Actor: BlockGroup, From: Held, Event: Event(action), To: Held, Detail: detail}
}

func pass(t *testing.T, recorder *Recorder, records ...Record) {
	if violation := recorder.Commit(records); violation != nil {
		t.Fatal(violation)
	}
}

func TestCommitStopsAtAViolationAndGivesItsHistory(t *testing.T) {
	checker := &refuser{}
	recorder := NewRecorder(checker, time.Now)
	pass(t, recorder,
		Record{Actor: Request, ID: 7, From: New, Event: "arrive", To: Waiting},
		blocksRecord(Hold, 8, 40, 41, 42),
		blocksRecord(Hold, 9, 50))
	// Steps must not push the hold out of the flight recorder.
	const steps = 4 * notableEntries
	for range steps {
		pass(t, recorder, Record{Actor: Request, ID: 9, From: Decoding, To: Decoding, Detail: &Advanced{}})
	}
	violation := recorder.Commit([]Record{blocksRecord(Evict, 3, 41), blocksRecord(Hold, 3, 60)})

	want := `invariant 2 (held) is broken: evicted; request 7; blocks [41]
  epoch 0 request 7: new -arrive-> waiting
  epoch 0 block-group 0: held -hold-> held device full blocks [41] for request 8
  epoch 0 block-group 0: held -evict-> held device full blocks [41] for request 3`
	if got := violation.Report(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if checker.checked != 3+steps+1 || recorder.Violations() != 1 {
		t.Errorf("%d records checked and %d violations", checker.checked, recorder.Violations())
	}
}

func TestFlightRecorderKeepsNoTokens(t *testing.T) {
	recorder := NewRecorder(&refuser{}, time.Now)
	step := &messages.Step{ID: 5, Rows: []messages.Row{{Tokens: []int32{secretToken}}}}
	pass(t, recorder, Record{Actor: Scheduler, Detail: &Planned{Step: step}}, blocksRecord(Publish, 1, 2))
	kept := recorder.Recent(10)
	if planned := kept[0].Detail.(*Planned); planned.Step.ID != 5 || planned.Step.Rows != nil {
		t.Errorf("kept %+v of a step", planned.Step)
	}
	if block := kept[1].Detail.(*Blocks).Blocks[0]; block.ID != 2 || block.Content != nil {
		t.Errorf("kept %+v of a block", block)
	}
	if text := fmt.Sprint(Record{Detail: &Planned{Step: step}}, blocksRecord(Publish, 1, 2)); strings.Contains(text, fmt.Sprint(secretToken)) {
		t.Errorf("a record prints a token: %s", text)
	}
}

// refuseAll finds a violation in every record.
type refuseAll struct{}

func (refuseAll) Check(*Record) *Violation { return &Violation{} }

func TestFlightRecorderKeepsNoPromptSaltOrPick(t *testing.T) {
	secret := []int32{secretToken}
	for _, checker := range []Checker{&refuser{}, refuseAll{}} {
		recorder := NewRecorder(checker, time.Now)
		for _, detail := range []Detail{
			&Prompted{Tokens: secret, Salt: fmt.Sprint(secretToken)}, &Delivered{Tokens: secret},
			&Stepped{Results: []messages.RowResult{{Tokens: secret}}},
		} {
			record := Record{Detail: detail}
			_ = recorder.Commit([]Record{record}) // Only what it leaves behind is tested.
			if strings.Contains(record.String(), fmt.Sprint(secretToken)) {
				t.Errorf("a record prints a secret: %s", record)
			}
		}
		for _, record := range recorder.Recent(10) {
			if kept := fmt.Sprintf("%+v", record.Detail); strings.Contains(kept, fmt.Sprint(secretToken)) {
				t.Errorf("kept %s", kept)
			}
		}
	}
}

func TestOnlyTheFlightRecorderGetsARefusedRecord(t *testing.T) {
	var seen []Event
	recorder := NewRecorder(&refuser{}, time.Now, observerFunc(func(record *Record) { seen = append(seen, record.Event) }))
	_ = recorder.Commit([]Record{blocksRecord(Hold, 1, 1), blocksRecord(Evict, 1, 1), blocksRecord(Release, 1, 1)}) // Only what it leaves behind is tested.
	if !slices.Equal(seen, []Event{Event(Hold)}) {
		t.Errorf("the observer saw %v", seen)
	}
	if last := recorder.Recent(1)[0]; last.Event != Event(Evict) {
		t.Errorf("the flight recorder ends with %v", last)
	}
}

func TestRecentMergesBothRingsInOrderOnceTheyWrap(t *testing.T) {
	recorder := NewRecorder(&refuser{}, time.Now)
	const total = 3 * notableEntries
	for i := range uint64(total) {
		record := blocksRecord(Hold, 1, 1, 2, 3, 4)
		if i%3 == 0 {
			record = Record{Actor: Scheduler, Detail: &Census{}}
		}
		record.Epoch = i
		pass(t, recorder, record)
	}
	var got []uint64
	for _, record := range recorder.Recent(4) {
		got = append(got, total-record.Epoch)
	}
	if !slices.Equal(got, []uint64{4, 3, 2, 1}) {
		t.Errorf("got the records %v from the end", got)
	}
	if kept := len(recorder.Recent(total)); kept != notableEntries+routineEntries {
		t.Errorf("%d records are kept", kept)
	}
}

// observerFunc is an Observer.
type observerFunc func(*Record)

func (f observerFunc) Observe(record *Record) { f(record) }

func TestPanicInAnObserverSparesTheTransitionAndTheOthers(t *testing.T) {
	seen := 0
	broken := observerFunc(func(*Record) { panic("a bug in an observer") })
	recorder := NewRecorder(&refuser{}, time.Now, broken, observerFunc(func(*Record) { seen++ }))
	pass(t, recorder, blocksRecord(Hold, 1, 1), blocksRecord(Hold, 1, 2))
	if seen != 2 || recorder.Dropped() != 2 {
		t.Errorf("the next observer saw %d records, and %d count as dropped", seen, recorder.Dropped())
	}
}
