package generate

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
)

// A template marks each image's place with a placeholder, such as <|image|>. A message
// may hold the same text, as when an agent has read a template. This file tells them apart.

// renderChat returns the prompt's text, and for each placeholder in it, in order,
// whether it is typed text and not an image's place.
func (m *Model) renderChat(ctx context.Context, r rendering, images int) (text string, typed []bool, err error) {
	text, err = r.text(ctx)
	if err != nil || m.config.Model.Vision == nil {
		return text, nil, err
	}
	placeholder := m.Tokenizer.Bytes(m.config.Model.Vision.ImageToken)
	count := strings.Count(text, placeholder)
	if placeholder == "" || count <= images {
		return text, nil, nil
	}
	if images == 0 {
		return text, slices.Repeat([]bool{true}, count), nil
	}
	// With the typed ones disguised, all that are left are the template's.
	disguise := unusedText(text)
	r.input.Messages = replaceText(r.input.Messages, placeholder, disguise)
	r.input.Tools = replaceText(r.input.Tools, placeholder, disguise)
	r.input.Variables = replaceText(r.input.Variables, placeholder, disguise)
	if text, err = r.text(ctx); err != nil {
		return "", nil, err
	}
	for stretch := range strings.SplitAfterSeq(text, placeholder) {
		typed = append(typed, slices.Repeat([]bool{true}, strings.Count(stretch, disguise))...)
		if strings.HasSuffix(stretch, placeholder) {
			typed = append(typed, false)
		}
	}
	return strings.ReplaceAll(text, disguise, placeholder), typed, nil
}

// unusedText returns a short text that is not in prompt, and that no filter changes.
func unusedText(prompt string) string {
	for {
		if text := fmt.Sprintf("~%08d", rand.IntN(1e8)); !strings.Contains(prompt, text) {
			return text
		}
	}
}

// replaceText returns a copy of value with old replaced in all its strings and keys.
func replaceText(value jsonvalue.Value, old, with string) jsonvalue.Value {
	switch value.Kind() {
	case jsonvalue.String:
		return jsonvalue.NewString(strings.ReplaceAll(value.Text(), old, with))
	case jsonvalue.Array:
		items := slices.Clone(value.Items())
		for i, item := range items {
			items[i] = replaceText(item, old, with)
		}
		return jsonvalue.NewArray(items...)
	case jsonvalue.Object:
		members := slices.Clone(value.Members())
		for i, member := range members {
			members[i] = jsonvalue.Member{Key: strings.ReplaceAll(member.Key, old, with), Value: replaceText(member.Value, old, with)}
		}
		return jsonvalue.NewObject(members...)
	}
	return value
}

// spellTyped returns tokens with each typed placeholder spelled in ordinary tokens, so
// that the model can read it.
func (m *Model) spellTyped(tokens []int32, typed []bool) (spelled []int32) {
	if len(typed) == 0 {
		return tokens
	}
	imageToken := m.config.Model.Vision.ImageToken
	placeholder := m.Tokenizer.Bytes(imageToken)
	_, firstBytes := utf8.DecodeRuneInString(placeholder)
	spelling := slices.Concat(m.Tokenizer.Encode(placeholder[:firstBytes], false), m.Tokenizer.Encode(placeholder[firstBytes:], false))
	for _, token := range tokens {
		isTyped := false
		if token == imageToken && len(typed) > 0 {
			isTyped = typed[0]
			typed = typed[1:]
		}
		if isTyped {
			spelled = append(spelled, spelling...)
		} else {
			spelled = append(spelled, token)
		}
	}
	return spelled
}
