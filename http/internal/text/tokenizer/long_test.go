//go:build long

package tokenizer

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func python(t testing.TB, args ...string) []byte {
	command := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("TROUPE_PYTHON"), "python3"), args...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v; set TROUPE_PYTHON to a Python with tokenizers and huggingface_hub", command, err)
	}
	return out
}

// largeDir returns TROUPE_LARGE_TOKENIZER, or else trains that tokenizer.
func largeDir(t testing.TB) string {
	dir := os.Getenv("TROUPE_LARGE_TOKENIZER")
	if dir == "" {
		dir = t.TempDir()
		python(t, "testdata/large_tokenizer.py", dir)
	}
	return dir
}

func smolLM2Dir(t testing.TB) string {
	const download = `import huggingface_hub as hub
print(hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["tokenizer*.json"]))`
	return strings.TrimSpace(string(python(t, "-c", download)))
}

func TestMatchesLibraryOnVariedStrings(t *testing.T) {
	check := func(t *testing.T, dir, count string) {
		checkCases(t, load(t, dir), python(t, "testdata/reference.py", "cases", dir, count))
	}
	t.Run("large", func(t *testing.T) { check(t, largeDir(t), "10000") })
	t.Run("SmolLM2", func(t *testing.T) { check(t, smolLM2Dir(t), "10000") })
	for _, dir := range committedDirs() {
		count := "10000"
		if testing.Short() && dir != miniDir {
			count = "500"
		}
		t.Run(filepath.Base(dir), func(t *testing.T) { check(t, dir, count) })
	}
}

// The file is not in this repository, so the test needs to be told where it is.
func TestMatchesLibraryOnGemma4sOwnTokenizer(t *testing.T) {
	dir := os.Getenv("TROUPE_GEMMA4_TOKENIZER")
	if dir == "" {
		t.Skip("set TROUPE_GEMMA4_TOKENIZER to a folder with the tokenizer.json of google/gemma-4-31B-it")
	}
	tok := load(t, dir)
	if id, _ := tok.ID("<|turn>"); id != 105 || tok.Size() != 262_144 {
		t.Fatalf("%s has another tokenizer: %d tokens, and <|turn> is %d", dir, tok.Size(), id)
	}
	checkCases(t, tok, python(t, "testdata/reference.py", "cases", dir, "30000"))
	checkCases(t, tok, python(t, "testdata/reference.py", "vocabulary", dir))
}

func BenchmarkLoadLarge(b *testing.B) {
	dir := largeDir(b)
	for b.Loop() {
		load(b, dir)
	}
}

func BenchmarkEncode(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	letters := make([]byte, 1e6)
	for i := range letters {
		letters[i] = byte('a' + random.IntN(26))
	}
	prose := strings.Repeat("The scheduler admits one request at a time, and holds what it finds.\n", 15_000)
	for name, dir := range map[string]string{"large": largeDir(b), "SmolLM2": smolLM2Dir(b)} {
		tok := load(b, dir)
		for kind, text := range map[string]string{"no-spaces": string(letters), "prose": prose} {
			for _, size := range []int{1e5, 1e6} {
				b.Run(fmt.Sprintf("%s/%s/bytes=%d", name, kind, size), func(b *testing.B) {
					for b.Loop() {
						tok.Encode(text[:size], false)
					}
				})
			}
		}
	}
}
