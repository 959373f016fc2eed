package client

import (
	"context"
	"slices"
	"strings"
)

// BOS returns the token that the server's model expects at the start of a prompt. It returns
// none if the model has none, or if the server cannot tell.
//
// The tokenizers of some models add that token. Others, like that of Gemma 4's instruction-tuned
// models, leave it to the chat template.
func (c *Client) BOS(ctx context.Context) []int32 {
	const word = "a"
	plain, _ := c.Tokenize(ctx, word) // After a failure there are no tokens, and so no BOS.
	added, _ := post[tokens](ctx, c, "/tokenize", struct {
		text
		AddSpecialTokens bool `json:"add_special_tokens"`
		// AddSpecial is llama.cpp's name for it.
		AddSpecial bool `json:"add_special"`
	}{text{word, word}, true, true})
	if len(plain) > 0 && len(added.Tokens) > len(plain) && added.Tokens[0] != plain[0] {
		return added.Tokens[:1]
	}
	chat, _ := post[tokens](ctx, c, "/tokenize", struct {
		Messages []Message `json:"messages"`
	}{Ask(word)})
	// A token that opens each turn comes again for the model's.
	if len(chat.Tokens) == 0 || slices.Contains(chat.Tokens[1:], chat.Tokens[0]) {
		return nil
	}
	if first, _ := c.Detokenize(ctx, chat.Tokens[:1]); !strings.HasPrefix(first, "<") || !strings.HasSuffix(first, ">") {
		return nil
	}
	return chat.Tokens[:1]
}
