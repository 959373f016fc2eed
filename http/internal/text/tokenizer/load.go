package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// maxTokens bounds ids, and so the memory that a small file can ask for.
const maxTokens = 1 << 21

// Load reads tokenizer.json in dir, and then the files beside it that name or add tokens.
func Load(dir string) (*Tokenizer, error) {
	path := filepath.Join(dir, "tokenizer.json")
	spec, err := jsonvalue.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; pass --tokenizer a folder that has tokenizer.json", err)
	} else if err != nil {
		return nil, err
	}
	t, err := build(spec)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := t.readFolder(dir); err != nil {
		return nil, err
	}
	return t, nil
}

func build(spec jsonvalue.Value) (t *Tokenizer, err error) {
	t = &Tokenizer{named: map[string]string{}}
	if t.model, err = readModel(spec.Get("model")); err != nil {
		return nil, err
	}
	err = errors.Join(
		eachStage(spec.Get("normalizer"), "normalizers", t.addNormalizer),
		eachStage(spec.Get("pre_tokenizer"), "pretokenizers", t.addSplitter),
		eachStage(spec.Get("post_processor"), "processors", t.addPostProcessor),
		t.decoding.read(spec.Get("decoder")))
	if err != nil {
		return nil, err
	}
	t.tokens = make([]token, 0, len(t.model.ids))
	for piece, id := range t.model.ids {
		t.setToken(id, t.decoding.token(piece))
	}
	if err := t.readAddedTokens(spec.Get("added_tokens").Items()); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Tokenizer) setToken(id int32, entry token) {
	if missing := int(id) + 1 - len(t.tokens); missing > 0 {
		t.tokens = append(t.tokens, make([]token, missing)...)
	}
	t.tokens[id] = entry
}

func (t *Tokenizer) addPostProcessor(spec jsonvalue.Value) error {
	switch kind := typeOf(spec); kind {
	case "ByteLevel": // It only moves offsets.
		return nil
	case "TemplateProcessing":
		return t.addSurroundingTokens(spec)
	default:
		return unsupported("post-processor", kind)
	}
}

func (t *Tokenizer) addSurroundingTokens(spec jsonvalue.Value) error {
	var before, after []int32
	side := &before
	for _, item := range spec.Get("single").Items() {
		special, ok := item.Lookup("SpecialToken")
		if !ok {
			side = &after
			continue
		}
		for _, value := range spec.Get("special_tokens").Get(special.Get("id").Text()).Get("ids").Items() {
			id, err := readID(value)
			if err != nil {
				return fmt.Errorf("post_processor: %w", err)
			}
			*side = append(*side, id)
		}
	}
	t.prefix, t.suffix = slices.Concat(before, t.prefix), slices.Concat(t.suffix, after)
	return nil
}

// eachStage calls add for each stage of a pipeline step, which is null, one
// stage, or a Sequence that lists its stages under listKey.
func eachStage(spec jsonvalue.Value, listKey string, add func(jsonvalue.Value) error) error {
	if spec.IsNull() {
		return nil
	}
	if typeOf(spec) != "Sequence" {
		return add(spec)
	}
	for _, stage := range spec.Get(listKey).Items() {
		if err := eachStage(stage, listKey, add); err != nil {
			return err
		}
	}
	return nil
}

func typeOf(spec jsonvalue.Value) string { return spec.Get("type").Text() }

// textOf returns a string that does not keep the whole file in memory.
func textOf(v jsonvalue.Value) string { return strings.Clone(v.Text()) }

func readID(v jsonvalue.Value) (int32, error) {
	id, ok := v.Int()
	if !ok || id < 0 || id >= maxTokens {
		return 0, fmt.Errorf("the id %s is not a whole number below %d", v, maxTokens)
	}
	return int32(id), nil
}

func unsupported(part, name string) error {
	return fmt.Errorf("the %s %q is not supported; troupe reads the BPE tokenizers of Gemma, Llama, Qwen and SmolLM", part, name)
}
