package hub

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
)

// Snapshot is a model's folder, whose weights may still be on the hub.
type Snapshot struct {
	// Folder is an absolute path.
	Folder string

	// source is where the weights come from.
	source repository
	// commit is the one that the revision named when the small files were fetched.
	commit string
	// shards are the weight files. It is empty if none has to be fetched.
	shards []listedFile
}

// FetchWeights completes the snapshot and returns its folder. If the hub fails and the
// cache has a whole copy of an older commit, it returns that copy's folder instead.
func (s Snapshot) FetchWeights(ctx context.Context) (string, error) {
	if len(s.shards) == 0 {
		return s.Folder, nil
	}
	r := s.source
	err := r.fetchAll(ctx, s.commit, s.shards, r.client.Progress)
	if err == nil {
		err = r.saveRef(s.commit)
	}
	if err != nil {
		return r.fallBack(ctx, err)
	}
	return s.Folder, nil
}

func (r repository) find(ctx context.Context) (Snapshot, error) {
	cached, missing := r.cached()
	if r.client.Offline {
		if missing != nil {
			return Snapshot{}, misnamed{fmt.Errorf("%s is not a folder, and HF_HUB_OFFLINE is set but %w; unset it to download the model", r.id, missing)}
		}
		return Snapshot{Folder: cached}, nil
	}
	// A whole cached copy makes waiting for the hub pointless.
	attempts := mostAttempts
	if missing == nil {
		attempts = 1
	}
	snapshot, err := r.fetchSmallFiles(ctx, attempts)
	if err != nil {
		cached, err = r.fallBack(ctx, err)
		return Snapshot{Folder: cached}, err
	}
	return snapshot, nil
}

// fallBack returns the cached copy after the hub has failed, if that copy is whole.
func (r repository) fallBack(ctx context.Context, failure error) (string, error) {
	cached, missing := r.cached()
	if missing != nil || ctx.Err() != nil {
		return "", r.explain(failure)
	}
	r.client.Logger.Warn("using the cached copy of "+r.id, "cause", r.explain(failure))
	return cached, nil
}

// fetchSmallFiles fetches all but the weights, and finds out which files hold those.
func (r repository) fetchSmallFiles(ctx context.Context, attempts int) (Snapshot, error) {
	listed, err := r.list(ctx, attempts)
	if err != nil {
		return Snapshot{}, err
	}
	small := slices.Clone(settingsFiles)
	if r.want == Weights {
		small = append(small, indexFile)
	}
	if err := r.fetchAll(ctx, listed.Commit, listed.only(small...), nil); err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{Folder: r.snapshotDir(listed.Commit), source: r, commit: listed.Commit}
	if r.want == Weights {
		if snapshot.shards, err = listed.shards(snapshot.Folder); err != nil {
			return Snapshot{}, permanent{err}
		}
	}
	if r.hasCachedWeights() {
		return snapshot, nil // The ref stays with the snapshot from which an offline start can serve.
	}
	return snapshot, r.saveRef(listed.Commit)
}

// CommitOf returns the hub's commit from which a folder's files came, or "" if the folder
// is not a snapshot in a hub cache.
func CommitOf(folder string) string {
	if name := filepath.Base(folder); commitID.MatchString(name) {
		return name
	}
	return ""
}
