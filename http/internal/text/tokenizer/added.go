package tokenizer

import (
	"fmt"
	"iter"
	"strings"
	"unicode"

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
	id int32
	// stripLeft and stripRight swallow the white space beside the token.
	stripLeft, stripRight bool
}

// part is an added token, or the text between two.
type part struct {
	isToken bool
	id      int32
	text    string
}

func (t *Tokenizer) readAddedTokens(entries []jsonvalue.Value) error {
	t.added = make(map[string]int32, len(entries))
	for _, entry := range entries {
		text := strings.Clone(entry.Get("content").Text())
		id, err := readID(entry.Get("id"))
		if err != nil {
			return fmt.Errorf("added token %q: %w", text, err)
		}
		if entry.Get("single_word").Bool() {
			return unsupported("added-token option", "single_word")
		}
		t.added[text] = id
		trie, matched := &t.rawAdded, text
		if entry.Get("normalized").Bool() {
			trie, matched = &t.normalizedAdded, t.normalize(unpaced(), text)
		}
		trie.insert(matched, &addedToken{id, entry.Get("lstrip").Bool(), entry.Get("rstrip").Bool()})
		added := t.decoding.token(matched)
		added.piece, added.added, added.special = text, true, entry.Get("special").Bool()
		t.setToken(id, added)
	}
	return nil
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
		for at := 0; at < len(text); {
			token, size := a.longest(text[at:])
			if token == nil {
				at++
				continue
			}
			before, after := text[:at], text[at+size:]
			if token.stripLeft {
				before = strings.TrimRightFunc(before, unicode.IsSpace)
			}
			if token.stripRight {
				after = strings.TrimLeftFunc(after, unicode.IsSpace)
			}
			if before != "" && !yield(part{text: before}) || !yield(part{isToken: true, id: token.id}) {
				return
			}
			text, at = after, 0
		}
		if text != "" {
			yield(part{text: text})
		}
	}
}
