//go:build long

package grammar

import (
	"os"
	"path/filepath"
	"testing"

	"troupe/http/internal/jsonvalue"
)

// sampleEvenly returns so many files of each folder under root, evenly spaced by name.
func sampleEvenly(t *testing.T, root string, perFolder int) (sample []string) {
	folders, err := os.ReadDir(root)
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		files, err := filepath.Glob(filepath.Join(root, folder.Name(), "*.json"))
		if err != nil || len(files) < perFolder {
			t.Fatalf("%s has %d schemas, want at least %d (%v)", folder.Name(), len(files), perFolder, err)
		}
		for i := range perFolder {
			sample = append(sample, files[i*len(files)/perFolder])
		}
	}
	return sample
}

func TestSchemasOfJSONSchemaBenchAreEnforced(t *testing.T) {
	const schemasPerSet, walks, maxTokens, leastAccepted = 100, 2, 1500, 0.96
	root := os.Getenv("TROUPE_SCHEMA_BENCH")
	if root == "" {
		t.Skip("set TROUPE_SCHEMA_BENCH to the folder data of a checkout of JSONSchemaBench")
	}
	m := mini()
	sample := sampleEvenly(t, root, schemasPerSet)
	var accepted, unchecked, finished, cut int
	for _, path := range sample {
		s, err := jsonvalue.ReadFile(path)
		if err != nil {
			t.Logf("%s is refused: %.200v", path, err)
			continue
		}
		constraint, err := m.Compile(t.Context(), JSONSchema(s))
		if err != nil {
			t.Logf("%s is refused: %.200v", path, err)
			continue
		}
		accepted++
		validate, err := loadValidator(s)
		if err != nil {
			unchecked++
			continue
		}
		for seed := range uint64(walks) {
			ids, stopped := m.generate(t, constraint, seed, maxTokens)
			if !stopped {
				cut++
				continue
			}
			finished++
			if err := validate(m.bytesOf(ids)); err != nil {
				t.Errorf("%s gave %.300q: %v", path, m.bytesOf(ids), err)
			}
		}
	}
	t.Logf("%d of %d schemas accepted, of which the validator could not load %d; %d outputs finished and %d were cut",
		accepted, len(sample), unchecked, finished, cut)
	if float64(accepted) < leastAccepted*float64(len(sample)) || finished == 0 {
		t.Error("too few schemas were accepted, or no output finished")
	}
}
