package tokenizer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"troupe/http/internal/jsonvalue"
)

// folderWith returns a folder with the test model's tokenizer.json and the given files. The
// one named added_tokens is appended to that list of tokenizer.json.
func folderWith(t *testing.T, files map[string]json.RawMessage) string {
	t.Helper()
	spec, err := jsonvalue.ReadFile(filepath.Join(miniDir, "tokenizer.json"))
	if err != nil {
		t.Fatal(err)
	}
	more, _ := jsonvalue.Parse(files["added_tokens"]) // Most have none.
	spec = spec.With("added_tokens", jsonvalue.NewArray(append(spec.Get("added_tokens").Items(), more.Items()...)...))
	files["tokenizer.json"] = []byte(spec.String())
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// The values are those of testdata/folders.py.
func TestFolderMatchesTransformers(t *testing.T) {
	var folders map[string]struct {
		Files map[string]json.RawMessage
		Names map[string]string
		Cases json.RawMessage
	}
	data, err := os.ReadFile("testdata/folders.json")
	if err != nil || json.Unmarshal(data, &folders) != nil || len(folders) == 0 {
		t.Fatalf("%d folders: %v", len(folders), err)
	}
	for name, folder := range folders {
		t.Run(name, func(t *testing.T) {
			tok := load(t, folderWith(t, folder.Files))
			checkCases(t, tok, folder.Cases)
			for name, want := range folder.Names {
				if got := tok.NamedTokens()[name]; got != want {
					t.Errorf("%s is %q, want %q", name, got, want)
				}
			}
			if moves := name == "ids that are not free"; moves != (len(tok.Notices()) > 0) {
				t.Errorf("the notices are %q", tok.Notices())
			}
		})
	}
}

func TestBadFileBesideTheTokenizerIsNamed(t *testing.T) {
	for _, bad := range []struct{ name, content string }{
		{configFile, `{"added_tokens_decoder": {"one": {"content": "a"}}}`},
		{configFile, `{"added_tokens_decoder": {"9": "a"}}`},
		{addedTokensFile, `{"a": -1}`},
		{specialTokensFile, `{"bos_token": `},
	} {
		_, err := Load(folderWith(t, map[string]json.RawMessage{bad.name: []byte(bad.content)}))
		if err == nil || !strings.Contains(err.Error(), bad.name) {
			t.Errorf("%s gave %v", bad.content, err)
		}
	}
}
