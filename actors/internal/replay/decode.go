package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"troupe/actors/internal/tape"
	"troupe/messages"
)

// No server has more than these. They keep a wrong number from taking all memory.
const (
	mostPages       = 1 << 27
	mostBlockPages  = 1 << 16
	mostTokens      = 1 << 24
	mostRows        = 1 << 20
	mostRanks       = 1 << 10
	mostOptionBytes = 1 << 30
)

func within(value, least, most int) bool { return least <= value && value <= most }

// decode refuses a field that it does not know, since the replay would then be of
// something else.
func decode(encoded []byte) (*tape.Recording, error) {
	recording := &tape.Recording{}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(recording)
	if recording.Version != 0 && recording.Version != tape.Version {
		return nil, fmt.Errorf("it is of version %d, and this troupe plays version %d", recording.Version, tape.Version)
	}
	if err != nil {
		return nil, err
	}
	return recording, validate(recording)
}

// validate refuses what would make a replay run without end, or blame the machines
// for a number that no engine could have given them.
func validate(r *tape.Recording) error {
	c := &r.Cache
	sound := within(c.Ranks, 1, mostRanks) && within(c.MaxStepRows, 1, mostRows) && within(c.MaxStepTokens, 1, mostTokens) &&
		within(c.DraftTokens, 0, c.MaxStepTokens) && c.Layout.PageBytes > 0 && within(c.Layout.WindowTokens, 0, mostTokens) &&
		within(c.Layout.PagesPerBlock[messages.Full], 1, mostBlockPages) && within(c.Layout.PagesPerBlock[messages.Window], 0, mostBlockPages) &&
		within(c.Pages[messages.Device], 1, mostPages) && within(c.Pages[messages.Host], 0, mostPages)
	if !sound {
		return errors.New("its configuration is impossible")
	}
	if len(r.Cues) < 1 || r.Cues[0].Kind != tape.StartCache {
		return errors.New("it does not begin with an epoch")
	}
	for i, job := range r.Jobs {
		sound := within(r.Prompts[job.Prompt].Tokens, 1, job.Tokens) && job.Tokens <= mostTokens &&
			within(job.OptionBytes, 0, mostOptionBytes) && (job.SharedBlocks == 0 || within(job.SharesWith, 1, i))
		if !sound {
			return fmt.Errorf("its job %d is impossible", i+1)
		}
	}
	return validateCues(r)
}

func validateCues(r *tape.Recording) error {
	scheduled := false
	for i, cue := range r.Cues {
		switch cue.Kind {
		case tape.StartCache, tape.StartScheduler:
			scheduled = cue.Kind == tape.StartScheduler
		case tape.Distrusted:
		default:
			if !scheduled || cue.Kind == tape.Enqueue && !hasJob(r, cue) {
				return fmt.Errorf("its cue %d is impossible", i+1)
			}
		}
	}
	return nil
}

func hasJob(r *tape.Recording, cue tape.Cue) bool {
	return cue.Detail != nil && within(cue.Job, 1, len(r.Jobs)) && within(cue.Tokens, 1, r.Jobs[cue.Job-1].Tokens)
}
