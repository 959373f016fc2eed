package tape

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"io"
	"slices"

	"troupe/actors/internal/catalog"
	"troupe/actors/internal/chain"
	"troupe/messages"
	"troupe/tracing"
)

// Encode writes the cut as the JSON of a [Recording]. It hashes every token, so it is
// no work for an actor.
func (c *Cut) Encode(w io.Writer) error {
	d := &disguise{
		Recording: c.header, key: maphash.MakeSeed(), firstWith: map[uint64]int{},
		names: map[chain.Key]Name{}, salts: map[string]int{}, pictures: map[messages.Hash]int{},
	}
	d.Prompts = map[uint64]Prompt{}
	d.expectNames(c.snapshot)
	d.addCues(slices.Concat(c.chunks...))
	d.addBlocks(c.snapshot)
	return json.NewEncoder(w).Encode(&d.Recording)
}

// disguise makes a recording. Its maps and its key are then thrown away, and all
// that is left of a token, a salt or a picture is which others were equal to it.
type disguise struct {
	Recording
	// key is that of the digests.
	key maphash.Seed
	// firstWith has, by the digest of each prefix of whole blocks, the first job to have it.
	firstWith map[uint64]int
	// lastPrompt spares the choices of a prompt from hashing it again.
	lastPrompt struct {
		number uint64
		prefix
	}
	// names has each block of the snapshot. Its name is 0 until it has been given one.
	names map[chain.Key]Name
	// strangers counts the names that belong to no job.
	strangers int
	// salts and pictures have the number of each.
	salts    map[string]int
	pictures map[messages.Hash]int
}

// prefix is the first whole blocks of a job.
type prefix struct {
	// blocks counts them.
	blocks int
	// digest covers their tokens.
	digest uint64
	// contents has the engine's names for them. It is nil if the snapshot is empty.
	contents []*tracing.Content
}

// numberOf counts the different values from 1, as they occur.
func numberOf[T comparable](numbers map[T]int, value T) int {
	if numbers[value] == 0 {
		numbers[value] = len(numbers) + 1
	}
	return numbers[value]
}

// addCues takes a copy of the cues, and gives it details of its own.
func (d *disguise) addCues(cues []Cue) {
	var start int64
	for i, cue := range cues {
		if cue.Detail == nil {
			continue
		}
		detail := *cue.Detail
		start = cmp.Or(start, detail.Micros)
		detail.Micros -= start
		if detail.job != nil {
			detail.Job = d.addJob(detail.job)
			detail.job = nil
		}
		cues[i].Detail = &detail
	}
	d.Cues = cues
}

// addJob returns the job's number.
func (d *disguise) addJob(j *job) int {
	d.addPrompt(j)
	d.Jobs = append(d.Jobs, j.Job)
	number := len(d.Jobs)
	added := &d.Jobs[number-1]
	added.Tokens = j.tokens.Len()

	if d.lastPrompt.number == j.Prompt {
		added.SharedBlocks = d.lastPrompt.blocks
		added.SharesWith = d.firstWith[d.lastPrompt.digest]
	} else {
		d.lastPrompt.number = j.Prompt
		d.lastPrompt.prefix = d.extend(prefix{}, j, chain.Tokens{Prompt: j.tokens.Prompt})
	}
	d.extend(d.lastPrompt.prefix, j, j.tokens)
	return number
}

// extend follows the newest job from a prefix to the last whole block of tokens.
func (d *disguise) extend(p prefix, j *job, tokens chain.Tokens) prefix {
	type link struct {
		before uint64
		tokens [messages.BlockTokens]int32
	}
	number := len(d.Jobs)
	if len(d.names) > 0 {
		p.contents = chain.Extend(slices.Clip(p.contents), tokens, j.images, j.root)
		for _, content := range p.contents[p.blocks:] {
			if name, wanted := d.names[chain.KeyOf(content)]; wanted && name == 0 {
				d.names[chain.KeyOf(content)] = Name(number)
			}
		}
	}
	for ; p.blocks < tokens.Len()/messages.BlockTokens; p.blocks++ {
		start := p.blocks * messages.BlockTokens
		p.digest = maphash.Comparable(d.key, link{p.digest, [messages.BlockTokens]int32(tokens.Range(start, start+messages.BlockTokens))})
		if earlier := d.firstWith[p.digest]; earlier != 0 {
			d.Jobs[number-1].SharedBlocks = p.blocks + 1
			d.Jobs[number-1].SharesWith = earlier
		} else {
			d.firstWith[p.digest] = number
		}
	}
	return p
}

func (d *disguise) addPrompt(j *job) {
	if _, added := d.Prompts[j.Prompt]; added {
		return
	}
	prompt := Prompt{Reply: j.reply, Tokens: len(j.tokens.Prompt)}
	if j.root.Salt != "" {
		prompt.Salt = numberOf(d.salts, j.root.Salt)
	}
	for _, image := range j.images {
		prompt.Images = append(prompt.Images, Image{Picture: numberOf(d.pictures, image.Hash), Start: image.Start, Tokens: image.Tokens})
	}
	d.Prompts[j.Prompt] = prompt
}

func (d *disguise) expectNames(snapshot *catalog.Snapshot) {
	for _, tiers := range snapshot.Groups {
		for _, blocks := range tiers {
			for _, use := range blocks.Uses {
				d.names[use.Key] = 0
			}
		}
	}
}

// nameOf must follow the last job.
func (d *disguise) nameOf(key chain.Key) Name {
	if d.names[key] == 0 {
		d.strangers++
		d.names[key] = Name(-d.strangers)
	}
	return d.names[key]
}

// addBlocks leaves out those that a new cache would lose.
func (d *disguise) addBlocks(snapshot *catalog.Snapshot) {
	type used struct {
		Block
		catalog.Use
	}
	var all []used
	for group, tiers := range snapshot.Groups {
		for tier, blocks := range tiers {
			for i, b := range blocks.Kept {
				all = append(all, used{Use: blocks.Uses[i], Block: Block{
					Group: messages.Group(group), Tier: messages.Tier(tier),
					ID: b.ID, Index: b.Index, Rank: b.Rank, PromptEnd: b.PromptEnd, Pages: b.Pages,
				}})
			}
		}
	}
	slices.SortFunc(all, func(a, b used) int { return cmp.Compare(a.At, b.At) })
	for _, b := range all {
		b.Name = d.nameOf(b.Key)
		d.Blocks = append(d.Blocks, b.Block)
	}
	d.LastBlock = snapshot.LastBlock
	for _, running := range snapshot.Running {
		names := make([]Name, len(running.Contents))
		for i, content := range running.Contents {
			names[i] = d.nameOf(chain.KeyOf(content))
		}
		d.Running = append(d.Running, Running{Request: running.Request, Tokens: running.Tokens, Names: names})
	}
}
