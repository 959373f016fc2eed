package tokenizer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
)

const miniDir = "../../../../testdata/gemma-4-mini"

// pipelines names small tokenizers under testdata, one for each family.
var pipelines = []string{"smollm2", "prefixed", "qwen3", "llama3", "llama2", "metaspace"}

func load(t testing.TB, dir string) *Tokenizer {
	tok, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func stream(t testing.TB, tok *Tokenizer, ids []int32, skipSpecial bool) string {
	var all strings.Builder
	decoder := tok.NewDecoder(skipSpecial)
	for _, id := range ids {
		var text string
		if decoder, text = decoder.Next(id); !utf8.ValidString(text) {
			t.Fatalf("token %d of %v gave %q", id, ids, text)
		}
		all.WriteString(text)
	}
	return all.String() + decoder.Flush()
}

// checkCases compares with the output of testdata/reference.py.
func checkCases(t *testing.T, tok *Tokenizer, reference []byte) {
	var cases []struct {
		Text, Decoded, ShuffledDecoded string
		AddSpecial, SkipSpecial        bool
		IDs, Shuffled                  []int32
	}
	if err := json.Unmarshal(reference, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		if got := tok.Encode(c.Text, c.AddSpecial); !slices.Equal(got, c.IDs) {
			t.Fatalf("encoding %+q\n got %v\nwant %v", c.Text, got, c.IDs)
		}
		for _, decoded := range [][2]string{
			{tok.Decode(c.IDs, c.SkipSpecial), c.Decoded},
			{strings.TrimPrefix(stream(t, tok, c.IDs, c.SkipSpecial), tok.decoding.strip), c.Decoded},
			{tok.Decode(c.Shuffled, c.SkipSpecial), c.ShuffledDecoded},
		} {
			if decoded[0] != decoded[1] {
				t.Fatalf("decoding %+q\n got %+q\nwant %+q", c.Text, decoded[0], decoded[1])
			}
		}
	}
}

func committedDirs() []string {
	dirs := []string{miniDir}
	for _, name := range pipelines {
		dirs = append(dirs, filepath.Join("testdata", name))
	}
	return dirs
}

func TestMatchesReference(t *testing.T) {
	for _, dir := range committedDirs() {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			reference, err := os.ReadFile(filepath.Join("testdata", filepath.Base(dir)+".json"))
			if err != nil {
				t.Fatal(err)
			}
			checkCases(t, load(t, dir), reference)
		})
	}
}

func TestDecoderHoldsBackHalfACharacter(t *testing.T) {
	tok := load(t, miniDir)
	ids := tok.Encode("世", false)
	first, a := tok.NewDecoder(true).Next(ids[0])
	second, b := first.Next(ids[1])
	_, c := second.Next(ids[2])
	if a != "" || b != "" || c != "世" {
		t.Errorf("the three bytes gave %q, %q and %q", a, b, c)
	}
	if _, text := first.Next(tok.Encode("a", false)[0]); text != "\ufffda" || second.Flush() != "\ufffd\ufffd" {
		t.Errorf("a broken character gave %q, and flushing %q", text, second.Flush())
	}
}

func TestDescribesTokens(t *testing.T) {
	tok := load(t, miniDir+"/")
	end, _ := tok.ID("<turn|>")
	the, _ := tok.ID("▁the")
	if end != 106 || !tok.IsSpecial(end) || tok.Bytes(the) != " the" || tok.Piece(the) != "▁the" || tok.IsAdded(the) {
		t.Errorf("<turn|> is %d; ▁the is %d, %q", end, the, tok.Bytes(the))
	}
	if tok.Size() != 2048 || tok.Bytes(2048) != "" || tok.Bytes(-1) != "" || tok.NamedTokens()["bos_token"] != "<bos>" {
		t.Errorf("size %d, names %v", tok.Size(), tok.NamedTokens())
	}
}

const smallest = `{"decoder": {"type": "Fuse"}, "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}}`

func TestLoadNamesWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ change, want string }{
		{`"model": {"type": "Unigram"}`, "Unigram"},
		{`"model": {"type": "BPE", "dropout": 0.1}`, "dropout"},
		{`"model": {"vocab": {"a": 0}, "merges": [["a", "c"]]}`, "merges[0]"},
		{`"model": {"vocab": {"a": 0, "aa": 1}, "merges": ["#version: 0.2", "a a", "aa a", "c a"]}`, "merges[2]"},
		{`"model": {"vocab": {"a": 0, "aa": 1}, "merges": [` + strings.Repeat(`"a a", `, 40_000) + `"aa a"]}`, "merges[40000]"},
		{`"model": {"vocab": {"a": 4000000000}, "merges": []}`, "4000000000"},
		{`"normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]}`, "Precompiled"},
		{`"pre_tokenizer": {"type": "Whitespace"}`, "Whitespace"},
		{`"pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "Removed"}`, "Removed"},
		{`"post_processor": {"type": "RobertaProcessing"}`, "RobertaProcessing"},
		{`"decoder": {"type": "WordPiece"}`, "WordPiece"},
		{`"cut": [`, "not valid JSON"},
	} {
		dir := t.TempDir()
		file := "\ufeff" + strings.TrimSuffix(smallest, "}") + ",\r\n" + c.change + "}"
		if err := os.WriteFile(filepath.Join(dir, "tokenizer.json"), []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.200s gave %v", c.change, err)
		}
	}
}

func FuzzEncode(f *testing.F) {
	tok := load(f, miniDir)
	for _, seed := range []string{"", "Hello  world", "<|turn>user\n世🙂<turn|", "\xff\xe4\xb8"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "▁", " ")
		if got := stream(t, tok, tok.Encode(text, false), false); got != want {
			t.Fatalf("%q came back as %q", text, got)
		}
	})
}

func FuzzLoad(f *testing.F) {
	f.Add(smallest, "abba")
	f.Add(`{"added_tokens": [{"id": 5, "content": "<a>", "lstrip": true}], "normalizer": {"type": "NFC"},
		"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}, {"type": "Metaspace", "replacement": "_"},
		{"type": "Split", "pattern": {"Regex": "a*"}, "behavior": "Isolated"}, {"type": "ByteLevel"}]},`+smallest[1:], "ab 12 <a>é")
	f.Fuzz(func(t *testing.T, file, text string) {
		spec, err := jsonvalue.Parse([]byte(file))
		if err != nil {
			return
		}
		if tok, err := build(spec); err == nil {
			if decoded := tok.Decode(tok.Encode(text, true), false); !utf8.ValidString(decoded) {
				t.Fatalf("%q came back as %q", text, decoded)
			}
		}
	})
}
