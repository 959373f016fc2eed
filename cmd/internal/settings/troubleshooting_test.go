package settings

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// productSource returns the text of all code but the tests.
func productSource(t *testing.T, root string) string {
	var source strings.Builder
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path != root && strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case strings.HasSuffix(path, "_test.go") || !strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, ".js"):
			return nil
		}
		text, err := os.ReadFile(path)
		source.Write(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return source.String()
}

func TestTroubleshootingQuotesRealMessagesAndFlags(t *testing.T) {
	const root = "../../.."
	page, err := os.ReadFile(filepath.Join(root, "docs", "troubleshooting.md"))
	if err != nil {
		t.Fatal(err)
	}
	source := productSource(t, root)
	for _, symptom := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(string(page), -1) {
		for _, quoted := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(symptom, -1) {
			if !strings.Contains(source, quoted[1]) {
				t.Errorf("troupe never says %q", quoted[1])
			}
		}
	}
	known := defaults().storedValues()
	for _, flag := range regexp.MustCompile("[` ]--([a-z-]+)").FindAllStringSubmatch(string(page), -1) {
		// --gpus is Docker's.
		if _, exists := known[flag[1]]; !exists && flag[1] != "gpus" {
			t.Errorf("there is no flag --%s", flag[1])
		}
	}
}
