package weights

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"

	"troupe/gpu/internal/checkpoint"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// Loader puts a Set in a keeper's memory.
type Loader struct {
	setup messages.Setup
	// entries has the weights in the order of their places.
	entries []entry
	// folders has the checkpoints by their folder.
	folders map[string]*folder
	// notices has what a user should know of the checkpoints.
	notices []string
	// checksums has one for each piece read so far.
	checksums []Checksum
}

// Open checks that the checkpoints have every tensor of set, and finds each weight's
// format. It reads only configs and headers, and with dummy weights only configs.
// Close must follow.
func Open(set *Set, setup messages.Setup) (*Loader, error) {
	l := &Loader{setup: setup, folders: map[string]*folder{}}
	if err := l.open(set); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Loader) open(set *Set) error {
	for _, w := range set.weights {
		entries, err := l.resolve(w)
		if err != nil {
			return err
		}
		l.entries = append(l.entries, entries...)
	}
	for dir := range l.checkpoints() {
		notices, err := l.folders[dir].notices(dir, set.spared[dir])
		if err != nil {
			return err
		}
		l.notices = append(l.notices, notices...)
	}
	return nil
}

// folder opens a folder when it is first needed.
func (l *Loader) folder(dir string) (*folder, error) {
	if f := l.folders[dir]; f != nil {
		return f, nil
	}
	f, err := openFolder(l.setup, dir)
	if err != nil {
		return nil, err
	}
	l.folders[dir] = f
	if f.quantization != nil && dir == l.setup.ModelDir {
		err = f.quantization.CheckFlag(string(l.setup.Quantization))
	}
	return f, err
}

// checkpoints yields the open checkpoints by folder, so none with dummy weights.
func (l *Loader) checkpoints() iter.Seq2[string, *checkpoint.Checkpoint] {
	return func(yield func(string, *checkpoint.Checkpoint) bool) {
		for _, dir := range slices.Sorted(maps.Keys(l.folders)) {
			if tensors := l.folders[dir].tensors; tensors != nil && !yield(dir, tensors) {
				return
			}
		}
	}
}

// Notices returns what a user should know of the checkpoints.
func (l *Loader) Notices() []string { return l.notices }

// Hold returns the checkpoints' shards by folder, and as held files. The caller
// closes those, also after an error.
func (l *Loader) Hold() (map[string][]messages.Shard, []*os.File, error) {
	byFolder := map[string][]messages.Shard{}
	var all []*os.File
	for dir, opened := range l.checkpoints() {
		shards, files, err := opened.Hold()
		all = append(all, files...)
		if err != nil {
			return nil, all, err
		}
		byFolder[dir] = shards
	}
	return byFolder, all, nil
}

// CheckUnwritten fails if a shard has been written to since Open, or since the
// front took the stamps in held, which may be nil.
func (l *Loader) CheckUnwritten(held map[string][]messages.Shard) error {
	for dir, opened := range l.checkpoints() {
		if err := opened.CheckUnwritten(held[dir]); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the checkpoints.
func (l *Loader) Close() (err error) {
	for _, opened := range l.checkpoints() {
		err = errors.Join(err, opened.Close())
	}
	return err
}

// Planner is ops.Store's Plan.
type Planner func(m ops.Matrix) (held ops.DType, bytes int64, err error)

// AsStored plans for a back end that neither converts nor pads.
func AsStored(m ops.Matrix) (ops.DType, int64, error) { return m.DType, m.Bytes(), nil }

// Place lays the weights out in one region, and returns its size.
func (l *Loader) Place(plan Planner) ([]Place, int64, error) {
	places := make([]Place, len(l.entries))
	var total int64
	named := map[string]bool{}
	for i, e := range l.entries {
		if named[e.name] {
			return nil, 0, fmt.Errorf("the model asks for two weights named %s", e.name)
		}
		named[e.name] = true
		var err error
		if places[i], err = e.place(total, plan); err != nil {
			return nil, 0, fmt.Errorf("%s: %w", e.pieces[0].Name, err)
		}
		total += ops.Align(places[i].Bytes)
	}
	return places, total, nil
}

func (e *entry) place(offset int64, plan Planner) (place Place, err error) {
	rows, cols := e.shape()
	place = Place{Name: e.name, Rows: rows, Cols: cols, Offset: offset}
	switch e.kind {
	case matrix:
		place.Groups = e.format.Groups
		wanted := e.matrix(0, Place{DType: e.format.DType, Groups: e.format.Groups})
		place.DType, place.Bytes, err = plan(wanted)
		if err == nil && e.needsQuantizedRows() && place.DType != wanted.DType {
			err = fmt.Errorf("this back end cannot hold a weight of %d x %d in %s; use --device cpu or another --tensor-parallel-size",
				rows, cols, wanted.FormatName())
		}
	case vector:
		place.Bytes = int64(cols * ops.F32.Bytes())
	}
	return place, err
}
