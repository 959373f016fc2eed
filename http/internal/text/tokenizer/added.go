package tokenizer

import (
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
)

// addedTrie finds added tokens in text: the leftmost first, and there the longest.
type addedTrie struct {
	// first is an array because nearly every byte of a text stops here.
	first [256]*addedNode
}

type addedNode struct {
	next  map[byte]*addedNode
	token *addedToken
}

type addedToken struct {
	id   int32
	text string
	// special tokens are skipped in a reply, and normalized ones are found after normalization.
	special, normalized bool
	// stripLeft and stripRight swallow the white space beside the token.
	stripLeft, stripRight bool
	// singleWord keeps the token from matching next to a letter or a digit.
	singleWord bool
}

// part is an added token, or the text between two.
type part struct {
	isToken bool
	id      int32
	text    string
}

// readAddedToken reads an entry but for its id. An option that is left out has the default of
// the tokenizers library.
func readAddedToken(entry jsonvalue.Value) addedToken {
	added := addedToken{
		text: textOf(entry.Get("content")), special: entry.Get("special").Bool(), normalized: entry.Get("normalized").Bool(),
		stripLeft: entry.Get("lstrip").Bool(), stripRight: entry.Get("rstrip").Bool(), singleWord: entry.Get("single_word").Bool(),
	}
	if entry.Get("normalized").IsNull() {
		added.normalized = !added.special
	}
	return added
}

// readAddedTokens reads the list in tokenizer.json.
func (t *Tokenizer) readAddedTokens(entries []jsonvalue.Value) (err error) {
	t.added = make(map[string]addedToken, len(entries))
	for _, entry := range entries {
		added := readAddedToken(entry)
		if added.id, err = readID(entry.Get("id")); err != nil {
			return fmt.Errorf("added token %q: %w", added.text, err)
		}
		t.setAdded(added)
	}
	return nil
}

// setAdded adds a token, or changes the options of one that has its text.
func (t *Tokenizer) setAdded(added addedToken) {
	if old, known := t.added[added.text]; known {
		trie, matched := t.placeOf(old)
		trie.insert(matched, nil)
	}
	t.added[added.text] = added
	trie, matched := t.placeOf(added)
	trie.insert(matched, &added)
	entry := t.decoding.token(matched)
	entry.piece = added.text
	entry.added = true
	entry.special = added.special
	t.setToken(added.id, entry)
}

// placeOf returns the trie that finds a token, and the text that it is found by.
func (t *Tokenizer) placeOf(added addedToken) (trie *addedTrie, matched string) {
	if added.normalized {
		return &t.normalizedAdded, t.normalize(unpaced(), added.text)
	}
	return &t.rawAdded, added.text
}

// AddedTokensIn returns the added tokens among text's ids, in order. It merges
// nothing, so it is much quicker than encoding.
func (t *Tokenizer) AddedTokensIn(text string) (ids []int32) {
	for part := range t.parts(unpaced(), text) {
		if part.isToken {
			ids = append(ids, part.id)
		}
	}
	return ids
}

// parts yields text's added tokens, and the normalized text between them.
func (t *Tokenizer) parts(p *pace, text string) iter.Seq[part] {
	return func(yield func(part) bool) {
		for raw := range t.rawAdded.split(strings.ToValidUTF8(text, "\ufffd")) {
			if raw.isToken {
				if !yield(raw) {
					return
				}
				continue
			}
			for normalized := range t.normalizedAdded.split(t.normalize(p, raw.text)) {
				if !yield(normalized) {
					return
				}
			}
		}
	}
}

func (a *addedTrie) insert(text string, token *addedToken) {
	if text == "" {
		return
	}
	if a.first[text[0]] == nil {
		a.first[text[0]] = &addedNode{next: map[byte]*addedNode{}}
	}
	node := a.first[text[0]]
	for _, b := range []byte(text[1:]) {
		if node.next[b] == nil {
			node.next[b] = &addedNode{next: map[byte]*addedNode{}}
		}
		node = node.next[b]
	}
	node.token = token
}

// longest returns the longest token that text starts with, and its size.
func (a *addedTrie) longest(text string) (token *addedToken, size int) {
	for node, n := a.first[text[0]], 1; node != nil; node, n = node.next[text[n]], n+1 {
		if node.token != nil {
			token, size = node.token, n
		}
		if n == len(text) {
			break
		}
	}
	return token, size
}

func (a *addedTrie) split(text string) iter.Seq[part] {
	return func(yield func(part) bool) {
		// The text before done has been yielded.
		done := 0
		for at := 0; at < len(text); {
			token, size := a.longest(text[at:])
			if token == nil {
				at++
				continue
			}
			end := at + size
			if token.singleWord && touchesWord(text[:at], text[end:]) {
				at = end
				continue
			}
			before := text[done:at]
			if token.stripLeft {
				before = strings.TrimRightFunc(before, unicode.IsSpace)
			}
			if token.stripRight {
				end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
			}
			if before != "" && !yield(part{text: before}) || !yield(part{isToken: true, id: token.id}) {
				return
			}
			done = end
			at = end
		}
		if done < len(text) {
			yield(part{text: text[done:]})
		}
	}
}

// wordCharacters are those that \w matches in Unicode's regular expressions.
var wordCharacters = []*unicode.RangeTable{
	unicode.L, unicode.Nl, unicode.Other_Alphabetic, unicode.Other_Lowercase, unicode.Other_Uppercase,
	unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control,
}

// touchesWord reports whether before ends, or after starts, with a character of a word.
func touchesWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return unicode.In(last, wordCharacters...) || unicode.In(next, wordCharacters...)
}
