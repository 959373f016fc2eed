package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
)

// noToken marks a missing id, and a symbol that was merged away.
const noToken = -1

// bpe is a vocabulary and its ranked merges.
type bpe struct {
	ids    map[string]int32
	merges map[pair]merge
	// joins has the two characters that meet in each merge.
	joins map[pair]bool
	// byteIDs spells characters that the vocabulary lacks. It is nil without
	// byte fallback.
	byteIDs     []int32
	unknown     int32
	fuseUnknown bool
	// wholeWords takes a word that is in the vocabulary without merging.
	wholeWords bool
}

type pair uint64

func pairOf(left, right int32) pair { return pair(left)<<32 | pair(right) }

type merge struct{ rank, id int32 }

func readModel(spec jsonvalue.Value) (*bpe, error) {
	if kind := typeOf(spec); kind != "BPE" && (kind != "" || spec.Get("merges").IsNull()) {
		return nil, unsupported("model", kind)
	}
	for _, option := range []string{"continuing_subword_prefix", "end_of_word_suffix"} {
		if spec.Get(option).Text() != "" {
			return nil, unsupported("BPE option", option)
		}
	}
	if dropout, _ := spec.Get("dropout").Float(); dropout != 0 {
		return nil, unsupported("BPE option", "dropout")
	}
	m := &bpe{fuseUnknown: spec.Get("fuse_unk").Bool(), wholeWords: spec.Get("ignore_merges").Bool(), unknown: noToken}
	if err := m.readVocabulary(spec.Get("vocab").Members()); err != nil {
		return nil, err
	}
	if unknown := spec.Get("unk_token"); !unknown.IsNull() {
		m.unknown = m.lookup(unknown.Text())
	}
	if spec.Get("byte_fallback").Bool() {
		for b := range 256 {
			m.byteIDs = append(m.byteIDs, m.lookup(fmt.Sprintf("<0x%02X>", b)))
		}
	}
	return m, m.readMerges(spec.Get("merges").Items())
}

func (m *bpe) readVocabulary(entries []jsonvalue.Member) error {
	if len(entries) == 0 {
		return errors.New("model.vocab is empty")
	}
	m.ids = make(map[string]int32, len(entries))
	for _, entry := range entries {
		id, err := readID(entry.Value)
		if err != nil {
			return fmt.Errorf("model.vocab[%q]: %w", entry.Key, err)
		}
		// A clone lets the file's text be collected.
		m.ids[strings.Clone(entry.Key)] = id
	}
	return nil
}

func (m *bpe) readMerges(entries []jsonvalue.Value) error {
	m.merges, m.joins = make(map[pair]merge, len(entries)), map[pair]bool{}
	for rank, listed := range m.lookUpMerges(entries) {
		if listed.isHeader {
			continue
		}
		if listed.id == noToken {
			return fmt.Errorf("model.merges[%d] is %s, which does not join two tokens of the vocabulary into a third", rank, entries[rank])
		}
		m.merges[listed.tokens] = merge{int32(rank), listed.id}
		m.joins[listed.characters] = true
	}
	return nil
}

// listedMerge is an entry of model.merges.
type listedMerge struct {
	// tokens are the two that it joins, and characters the two that then meet.
	tokens, characters pair
	// id is the token that it makes, or noToken if the entry is wrong.
	id int32
	// isHeader is set for the line that heads a merges.txt.
	isHeader bool
}

// lookUpMerges uses every core, since the server's start waits for it: Gemma has half a
// million merges, and each takes three lookups that miss the processor's cache.
func (m *bpe) lookUpMerges(entries []jsonvalue.Value) []listedMerge {
	const share = 1 << 14
	listed := make([]listedMerge, len(entries))
	var readers sync.WaitGroup
	for first := 0; first < len(entries); first += share {
		readers.Go(func() {
			for rank := first; rank < min(first+share, len(entries)); rank++ {
				listed[rank] = m.lookUpMerge(entries[rank])
			}
		})
	}
	readers.Wait()
	return listed
}

// lookUpMerge takes both spellings: ["a", "b"] and the older "a b".
func (m *bpe) lookUpMerge(entry jsonvalue.Value) listedMerge {
	left, right, ok := strings.Cut(entry.Text(), " ")
	if parts := entry.Items(); len(parts) == 2 {
		left, right, ok = parts[0].Text(), parts[1].Text(), true
	}
	if left == "#version:" {
		return listedMerge{isHeader: true}
	}
	leftID, rightID := m.lookup(left), m.lookup(right)
	if !ok || min(leftID, rightID) == noToken {
		return listedMerge{id: noToken}
	}
	last, _ := utf8.DecodeLastRuneInString(left)
	first, _ := utf8.DecodeRuneInString(right)
	return listedMerge{tokens: pairOf(leftID, rightID), characters: pairOf(last, first), id: m.lookup(left + right)}
}

// firstRun returns the length of word up to the first place that no merge can
// cross. Merging such runs one by one gives the same tokens, in linear time.
func (m *bpe) firstRun(p *pace, word string) int {
	var previous rune
	for at, c := range word {
		p.spend(1)
		if at > 0 && !m.joins[pairOf(previous, c)] && m.lookup(string(previous)) != noToken && m.lookup(string(c)) != noToken {
			return at
		}
		previous = c
	}
	return len(word)
}

func (m *bpe) lookup(piece string) int32 {
	if id, ok := m.ids[piece]; ok {
		return id
	}
	return noToken
}
