package runner

import (
	"errors"
	"fmt"
	"slices"

	"troupe/gpu/internal/model"
	"troupe/messages"
)

// The front checks every step before it sends it. These checks are for the
// bounds that memory safety rests on, since a kernel has none of its own.

func (r *Runner) checkStep(step *messages.Step) error {
	if step.Tokens() > r.setup.MaxStepTokens || len(step.Rows) > r.setup.MaxStepRows || step.DraftTokens > r.setup.DraftTokens {
		return fmt.Errorf("%d tokens, %d rows and %d drafts exceed the limits of %d, %d and %d", step.Tokens(), len(step.Rows),
			step.DraftTokens, r.setup.MaxStepTokens, r.setup.MaxStepRows, r.setup.DraftTokens)
	}
	return nil
}

// admit checks a row and brings its slot up to date.
func (r *Runner) admit(w *work) (err error) {
	row := w.Row
	if row.Chained {
		if w.follows, err = r.sequelFor(row); err != nil {
			return err
		}
	}
	if err := r.checkRow(row); err != nil {
		return err
	}
	s := &r.slots[row.Slot]
	w.slot = s
	if row.Start != nil {
		sibling, err := r.siblingOf(row)
		if err != nil {
			return err
		}
		s.start(row.Request, row.Start, sibling, r.model.Info.VocabularySize)
	}
	if s.sampling == nil || s.request != row.Request || row.Position > len(s.tokens) {
		return fmt.Errorf("slot %d does not hold its first %d tokens", row.Slot, row.Position)
	}
	w.promptScoring = s.sampling.PromptLogprobs
	if !row.Chained {
		s.replace(row.Position, row.Tokens)
	}
	return r.extendTables(s, row)
}

// extendTables gives a slot the pages that a row brings.
func (r *Runner) extendTables(s *slot, row *messages.Row) error {
	layout := r.model.Info.Layout
	for group := range layout.Groups() {
		table, perBlock := row.Tables[group], layout.PagesPerBlock[group]
		for _, page := range table.Pages {
			if page < 0 || int(page) >= r.poolPages {
				return fmt.Errorf("page %d is outside the pool of %d", page, r.poolPages)
			}
		}
		s.setPages(group, table.FirstBlock*perBlock, table.Pages)
		if len(s.tables[group]) < messages.Blocks(row.End())*perBlock {
			return fmt.Errorf("its %s pages do not cover %d tokens", messages.Group(group), row.End())
		}
	}
	return nil
}

// siblingOf returns the slot from which a row's Start takes, or nil if it names none.
func (r *Runner) siblingOf(row *messages.Row) (*slot, error) {
	named := row.Start.Sibling
	if named == nil {
		return nil, nil
	}
	if named.Slot >= 0 && named.Slot < len(r.slots) && named.Slot != row.Slot {
		if s := &r.slots[named.Slot]; s.sampling != nil && s.request == named.Request && 0 <= named.Tokens && named.Tokens <= len(s.tokens) {
			return s, nil
		}
	}
	return nil, fmt.Errorf("slot %d does not hold the first %d tokens of its sibling, request %d", named.Slot, named.Tokens, named.Request)
}

func (r *Runner) checkRow(row *messages.Row) error {
	end := row.End()
	switch {
	case row.Slot < 0 || row.Slot >= len(r.slots):
		return fmt.Errorf("there is no slot %d", row.Slot)
	case row.Position < 0 || end > r.setup.MaxContextTokens:
		return fmt.Errorf("positions %d to %d are outside the context", row.Position, end)
	case row.Drafts < 0 || row.Drafts >= row.Count() || row.Drafts > r.setup.DraftTokens || len(row.Targets) > len(row.Tokens):
		return fmt.Errorf("%d tokens cannot have %d drafts and %d targets", row.Count(), row.Drafts, len(row.Targets))
	case len(row.Masks) > 0 && len(row.Masks) != 1+row.Drafts:
		return fmt.Errorf("%d masks do not match %d drafts", len(row.Masks), row.Drafts)
	case row.Chained && (!row.Sample || len(row.Tokens)+len(row.Images)+len(row.Masks) > 0):
		return errors.New("a chained row must sample, and bring no tokens, images or masks")
	case !row.Chained && (row.MasksFollow || row.Spread != 0):
		return errors.New("only a chained row may have a spread, or masks that follow")
	}
	for _, image := range row.Images {
		if image.Start < row.Position || image.End() > end {
			return errors.New("its chunk ends or begins inside an image")
		}
		if err := checkImage(image, r.model.Info.Vision); err != nil {
			return err
		}
	}
	return nil
}

func checkMasks(step *messages.Step, masks *messages.Masks) error {
	if masks.Step != step.ID || masks.Epoch != step.Epoch {
		return fmt.Errorf("it got the masks of step %d of epoch %d", masks.Step, masks.Epoch)
	}
	for _, given := range masks.Rows {
		if given.Row < 0 || given.Row >= len(step.Rows) || !step.Rows[given.Row].MasksFollow {
			return fmt.Errorf("its row %d awaits no masks", given.Row)
		}
		if slices.ContainsFunc(given.Masks, func(index int) bool { return index < 0 || index >= len(masks.Distinct) }) {
			return fmt.Errorf("its row %d names a mask that was not sent", given.Row)
		}
	}
	return nil
}

func checkImage(image messages.Image, vision *messages.Vision) error {
	if vision == nil {
		return errors.New("the model takes no images")
	}
	side := vision.PatchPixels * vision.PoolPatches
	if image.Tokens < 1 || image.Tokens > model.MaxSoftTokens || image.Width%side != 0 || image.Height%side != 0 ||
		image.Width*image.Height != image.Tokens*side*side || len(image.Pixels) != 3*image.Width*image.Height {
		return fmt.Errorf("an image of %d x %d in %d bytes does not make %d soft tokens", image.Width, image.Height, len(image.Pixels), image.Tokens)
	}
	return nil
}
