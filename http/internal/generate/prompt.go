package generate

import (
	"fmt"
	"slices"
	"strings"

	"troupe/http/internal/budget"
	"troupe/messages"
)

// Prompt is what the model reads.
type Prompt struct {
	Tokens []int32
	// Truncated means that Fit has cut some tokens off.
	Truncated bool
	images    []messages.Image
	// chat is nil for a raw prompt, whose output is not parsed.
	chat *Chat
	// inReasoning means that the prompt has opened the reasoning, and mayReason
	// that the model may do so.
	inReasoning, mayReason bool
}

// TextPrompt tokenizes text. Options is nil if nothing will be generated, and
// the prompt may then be longer than the context.
func (s *Service) TextPrompt(x Caller, text string, addSpecial bool, options *Options) (Prompt, error) {
	// Refusing by size saves tokenizing what cannot fit.
	if options != nil && options.Truncation.Tokens == 0 && len(text) > s.ContextTokens*s.longestTokenBytes {
		return Prompt{}, s.tooLong(options, "at least ", (len(text)+s.longestTokenBytes-1)/s.longestTokenBytes)
	}
	if len(text) > maxTextBytes {
		return Prompt{}, invalid("input_tokens", "the prompt has %d bytes of text, over the limit of %d MiB; shorten it", len(text), maxTextBytes>>20)
	}
	if err := x.Reserve(len(text), tokenizingPerByte*len(text)); err != nil {
		return Prompt{}, err
	}
	tokens, err := s.Tokenizer.EncodeContext(x.Working(), text, addSpecial)
	if err != nil {
		return Prompt{}, err
	}
	if len(tokens) > 0 && !s.HasToken(slices.Max(tokens)) {
		return Prompt{}, invalid("input_tokens", "the prompt has token %d, but the model has only %d; start the server with the model's own tokenizer",
			slices.Max(tokens), s.VocabularySize())
	}
	return Prompt{Tokens: tokens}, nil
}

// ChatPrompt renders and tokenizes a chat and loads its images, unless reading
// the body failed. Options is as for TextPrompt. It releases the body and the
// chat's messages, so that waiting for an image holds neither.
func (s *Service) ChatPrompt(x Caller, chat *Chat, options *Options) (Prompt, error) {
	if err := x.BodyErr(); err != nil {
		return Prompt{}, err
	}
	ctx := x.Origin().Context
	urls := chat.imageURLs()
	if err := s.checkImages(len(urls), chat.SoftTokens); err != nil {
		return Prompt{}, err
	}
	variables := s.templateVariables(chat)
	rendering, err := s.newRendering(x, chat, variables)
	if err != nil {
		return Prompt{}, err
	}
	text, typed, err := s.renderChat(x.Working(), rendering, len(urls))
	if err != nil {
		return Prompt{}, err
	}
	prompt, err := s.TextPrompt(x, text, chat.AddSpecial, options)
	if err != nil {
		return Prompt{}, err
	}
	prompt.Tokens = s.spellTyped(prompt.Tokens, typed)
	prompt.chat = chat
	prompt.inReasoning = s.dialect.Reasoning(prompt.Tokens)
	prompt.mayReason = s.thinks(variables)
	chat.forgetText()
	if err := keep(ctx, prompt.Bytes()+options.Bytes()+chat.toolBytes()); err != nil {
		return Prompt{}, err
	}
	// A data: URL has its whole file, and is not needed once the pixels exist.
	files, err := budget.Admit(ctx, textBytes(urls))
	if err != nil {
		return Prompt{}, err
	}
	defer files.Release()
	x.ReleaseBody()
	if len(urls) > 0 {
		err = s.addImages(ctx, &prompt, urls)
	}
	return prompt, err
}

// Decode returns the text of tokens, which can be far longer than their ids.
func (s *Service) Decode(x Caller, tokens []int32) (string, error) {
	if err := x.Reserve(0, decodingPerByte*s.spelledBytes(tokens)); err != nil {
		return "", err
	}
	return s.Tokenizer.Decode(tokens, false), nil
}

// Echo returns the text of a prompt's tokens. Unlike [Service.Decode], it treats broken
// characters as a reply's text and its logprobs do.
func (s *Service) Echo(x Caller, tokens []int32) (string, error) {
	if err := x.Reserve(0, decodingPerByte*s.spelledBytes(tokens)); err != nil {
		return "", err
	}
	var text strings.Builder
	decoder := s.Tokenizer.NewDecoder(false)
	for _, token := range tokens {
		var piece string
		decoder, piece = decoder.Next(token)
		text.WriteString(piece)
	}
	return text.String() + decoder.Flush(), nil
}

// tooLong reports a prompt and a reply that pass the context. Agents read the numbers
// out of the first two sentences, so those follow vLLM's wording. Bound is "at least "
// if not all of the prompt has been counted, and otherwise empty. The options may be nil.
func (s *Service) tooLong(o *Options, bound string, promptTokens int) error {
	outputTokens := 0
	if o != nil {
		outputTokens = o.MaxTokens
	}
	fix := "Shorten the prompt or raise --max-model-len"
	if room := s.ContextTokens - promptTokens; room > 0 {
		fix = fmt.Sprintf("Shorten the prompt, lower %s to %d or raise --max-model-len", o.MaxTokensField, room)
	} else if room == 0 {
		fix = "That leaves none for a reply. " + fix
	}
	return invalid("input_tokens", "This model's maximum context length is %d tokens. However, you requested %d output tokens "+
		"and your prompt contains %s%d input tokens, for a total of %[3]s%[5]d tokens. %s.",
		s.ContextTokens, outputTokens, bound, promptTokens, uint64(promptTokens)+uint64(outputTokens), fix)
}

// Truncation says how to cut a prompt.
type Truncation struct {
	// Tokens is how many to keep: 0 for all, and -1 for as many as fit.
	Tokens int
	// KeepStart cuts the end off, and not the start.
	KeepStart bool
}

// TruncateToFit drops as much of the prompt's start as the context demands.
func (o *Options) TruncateToFit() { o.Truncation = Truncation{Tokens: -1} }

// Fit truncates a prompt as asked, and returns how many tokens may follow it.
func (s *Service) Fit(prompt *Prompt, o *Options) (maxTokens int, err error) {
	keep := o.Truncation.Tokens
	if keep == -1 {
		keep = s.ContextTokens - o.replyReserve(s.ContextTokens)
	}
	if keep > 0 && keep < len(prompt.Tokens) {
		if err := prompt.truncate(keep, o.Truncation.KeepStart); err != nil {
			return 0, err
		}
	}
	room := s.ContextTokens - len(prompt.Tokens)
	switch {
	case len(prompt.Tokens) == 0:
		return 0, invalid("prompt", "the prompt is empty; send at least one token")
	case room < 1:
		return 0, s.tooLong(o, "", len(prompt.Tokens))
	case o.MaxTokens > room && o.LowerMaxTokens:
		return room, nil
	case o.MaxTokens > room:
		return 0, s.tooLong(o, "", len(prompt.Tokens))
	case o.MaxTokens > 0:
		return o.MaxTokens, nil
	}
	for _, limit := range []int{o.DefaultMaxTokens, s.defaults.maxTokens} {
		if limit > 0 {
			room = min(room, limit)
		}
	}
	return room, nil
}

// replyReserve returns how many tokens a truncation leaves for the reply. A cap that
// would leave no prompt counts as none.
func (o *Options) replyReserve(contextTokens int) int {
	if o.LowerMaxTokens && o.MaxTokens >= contextTokens {
		return 1
	}
	return max(o.MaxTokens, 1)
}

// truncate drops the images that fall outside, and refuses to cut through one.
func (p *Prompt) truncate(keep int, keepStart bool) error {
	start := len(p.Tokens) - keep
	if keepStart {
		start = 0
	}
	var images []messages.Image
	for _, image := range p.images {
		image.Start -= start
		switch {
		case image.Start >= 0 && image.End() <= keep:
			images = append(images, image)
		case image.End() > 0 && image.Start < keep:
			return invalid("truncate_prompt_tokens", "truncate_prompt_tokens would cut through an image; change it or drop the image")
		}
	}
	p.Tokens = slices.Clone(p.Tokens[start : start+keep])
	p.images = images
	p.Truncated = true
	return nil
}
