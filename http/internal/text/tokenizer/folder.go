package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"troupe/http/internal/jsonvalue"
)

const (
	configFile = "tokenizer_config.json"
	// transformers reads these two only if configFile has no added_tokens_decoder.
	specialTokensFile = "special_tokens_map.json"
	addedTokensFile   = "added_tokens.json"
)

// standardNames are in the order in which transformers gives ids to those that have none.
var standardNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// gemmaNames are what transformers' class for Gemma's tokenizers names by default.
var gemmaNames = map[string]string{
	"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>",
}

// readFolder adds the tokens and names of the files beside tokenizer.json, in transformers' order.
func (t *Tokenizer) readFolder(dir string) (err error) {
	if t.config, err = readOptional(dir, configFile); err != nil {
		return err
	}
	if t.config.Get("split_special_tokens").Bool() {
		t.notices = append(t.notices, configFile+" sets split_special_tokens, which is ignored: the text of a special token becomes that token")
	}
	var special, listed []addedToken
	if decoder, isCurrent := t.config.Lookup("added_tokens_decoder"); isCurrent {
		special = t.readSpecialTokens(t.config)
		if listed, err = readDecoder(decoder); err != nil {
			return fmt.Errorf("%s: added_tokens_decoder: %w", filepath.Join(dir, configFile), err)
		}
	} else if special, listed, err = t.readOlderFiles(dir); err != nil {
		return err
	}
	return t.addAll(listed, special)
}

func readOptional(dir, name string) (jsonvalue.Value, error) {
	value, err := jsonvalue.ReadFile(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	return value, err
}

// readDecoder reads an object whose keys are ids.
func readDecoder(decoder jsonvalue.Value) (listed []addedToken, err error) {
	for _, member := range decoder.Members() {
		added := readAddedToken(member.Value)
		id, err := strconv.Atoi(member.Key)
		if err != nil || id < 0 || id >= maxTokens || added.text == "" {
			return nil, fmt.Errorf("the entry %.40q must have an id below %d as its key, and a content", member.Key, maxTokens)
		}
		added.id = int32(id)
		listed = append(listed, added)
	}
	return listed, nil
}

// readOlderFiles returns the special tokens, and those that addedTokensFile alone lists.
func (t *Tokenizer) readOlderFiles(dir string) (special, listed []addedToken, err error) {
	names, err := readOptional(dir, specialTokensFile)
	if err != nil {
		return nil, nil, err
	}
	special = t.readSpecialTokens(jsonvalue.NewObject(slices.Concat(t.config.Members(), names.Members())...))
	ids, err := readOptional(dir, addedTokensFile)
	if err != nil {
		return nil, nil, err
	}
	isSpecial := map[string]bool{}
	for _, token := range special {
		isSpecial[token.text] = true
	}
	for _, member := range ids.Members() {
		added := addedToken{text: strings.Clone(member.Key), special: isSpecial[member.Key], normalized: !isSpecial[member.Key]}
		if added.id, err = readID(member.Value); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", filepath.Join(dir, addedTokensFile), err)
		}
		if _, known := t.added[added.text]; !known {
			listed = append(listed, added)
		}
	}
	return special, listed, nil
}

// readSpecialTokens notes the names in config, such as bos_token. It returns those tokens and
// the ones that are special with no name, without ids.
func (t *Tokenizer) readSpecialTokens(config jsonvalue.Value) (special []addedToken) {
	var names []jsonvalue.Member
	for _, name := range standardNames {
		value, isGiven := config.Lookup(name)
		if !isGiven && t.hasGemmaDefault(name) {
			value = jsonvalue.NewString(gemmaNames[name])
		}
		names = append(names, jsonvalue.Member{Key: name, Value: value})
	}
	for _, member := range config.Members() {
		if strings.HasSuffix(member.Key, "_token") && !slices.Contains(standardNames, member.Key) {
			names = append(names, member)
		}
	}
	extra := config.Get("extra_special_tokens")
	for _, member := range slices.Concat(names, extra.Members(), config.Get("model_specific_special_tokens").Members()) {
		if token := readSpecialToken(member.Value); token.text != "" {
			t.named[member.Key] = token.text
			special = append(special, token)
		}
	}
	unnamed := extra.Items()
	if len(unnamed) == 0 {
		unnamed = config.Get("additional_special_tokens").Items()
	}
	for _, value := range unnamed {
		if token := readSpecialToken(value); token.text != "" {
			special = append(special, token)
		}
	}
	return special
}

// hasGemmaDefault reports whether a name that the files leave out stands for Gemma's token.
// With no class, transformers asks config.json; here the vocabulary tells.
func (t *Tokenizer) hasGemmaDefault(name string) bool {
	class := t.config.Get("tokenizer_class").Text()
	_, isToken := t.added[gemmaNames[name]]
	return isToken && (class == "" || strings.HasPrefix(class, "GemmaTokenizer"))
}

// readSpecialToken reads "<bos>" or {"content": "<bos>"}. Any other value gives no text.
func readSpecialToken(value jsonvalue.Value) addedToken {
	if value.Kind() == jsonvalue.String {
		return addedToken{text: textOf(value), special: true}
	}
	return readAddedToken(value.With("special", jsonvalue.NewBool(true)))
}

// addAll adds the listed tokens by rising id, and then the special ones that are still lacking.
func (t *Tokenizer) addAll(listed, special []addedToken) error {
	isNamed := map[string]bool{}
	for _, text := range t.named {
		isNamed[text] = true
	}
	slices.SortStableFunc(listed, func(a, b addedToken) int { return cmp.Compare(a.id, b.id) })
	var moved []addedToken
	for _, added := range listed {
		added.special = added.special || isNamed[added.text]
		if t.add(added) != added.id {
			moved = append(moved, added)
		}
	}
	if len(moved) > 0 {
		id, _ := t.ID(moved[0].text)
		t.notices = append(t.notices, fmt.Sprintf("%d added tokens do not get the ids that the tokenizer's files state, here or in transformers: "+
			"%.60q is %d and not %d; to choose an id, put the token into tokenizer.json", len(moved), moved[0].text, id, moved[0].id))
	}
	for _, token := range special {
		if _, known := t.added[token.text]; !known {
			t.add(token)
		}
	}
	if t.Size() > maxTokens {
		return fmt.Errorf("the tokenizer has %d tokens, over the limit of %d", t.Size(), maxTokens)
	}
	return nil
}

// add gives a token the id that its text has, or else the next free one, and returns that.
func (t *Tokenizer) add(added addedToken) int32 {
	id, known := t.ID(added.text)
	if !known {
		id = int32(t.Size())
	}
	added.id = id
	t.setAdded(added)
	return id
}
