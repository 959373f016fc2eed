package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"troupe/cmd/internal/client"
)

// words are common enough to be one token each in most vocabularies.
var words = strings.Fields(`
	time year people way day man thing woman life child world school state family student group country problem hand
	part place case week company system program question work number night point home water room mother area money
	story fact month lot right study book eye job word business issue side kind head house service friend father
	power hour game line end member law car city name team minute idea body back parent face level office door health
	person art history party result change morning reason girl moment air teacher force foot boy age music market
	sense plan interest death class control care field role effort rate heart show leader light voice mind price
	report son view town road arm value building action model season tax player record paper space ground form event
	matter center site project star table need court oil cost figure street image phone data picture piece land`)

// prompt is text and, if the server can tokenize, the same as ids.
type prompt struct {
	text string
	ids  []int32
}

// prompter makes the requests of one run.
type prompter struct {
	*Options
	server *client.Client
	random *rand.Rand
	// exact is false if the server has no /tokenize.
	exact  bool
	prefix prompt
	// bos starts each prompt of ids, and counts towards its length. It may be empty.
	bos []int32
}

// requests returns the warm-up requests, then the measured ones.
func (p *prompter) requests(ctx context.Context) (requests []client.Request, err error) {
	if p.exact && !p.chat() {
		p.bos = p.server.BOS(ctx)
	}
	if p.prefix, err = p.draw(ctx, p.prefixTokens); err != nil {
		return nil, err
	}
	for i := range p.warmups + p.prompts {
		request, err := p.request(ctx)
		if err != nil {
			return nil, err
		}
		request.ID = fmt.Sprintf("bench-%x-%d", p.seed, i)
		requests = append(requests, request)
	}
	return requests, nil
}

func (p *prompter) request(ctx context.Context) (client.Request, error) {
	request := client.Request{Model: p.model, Temperature: p.temperature, RepetitionPenalty: 1, IgnoreEOS: true}
	request.Extra = json.RawMessage(p.extraBody)
	own, err := p.draw(ctx, p.vary(p.inputTokens))
	if err != nil {
		return request, err
	}
	text, outputTokens := p.prefix.text+own.text, p.vary(p.outputTokens)
	if p.chat() {
		request.Messages, request.MaxCompletionTokens = client.Ask(text), outputTokens
		return request, nil
	}
	request.MaxTokens = outputTokens
	if p.exact {
		ids := slices.Concat(p.bos, p.prefix.ids, own.ids)
		request.Prompt, err = json.Marshal(ids[:len(ids)-len(p.bos)])
	} else {
		request.Prompt, err = json.Marshal(text)
	}
	return request, err
}

func (p *prompter) vary(tokens int) int {
	spread := int(float64(tokens) * p.rangeRatio)
	return tokens - spread + p.random.IntN(2*spread+1)
}

// draw returns random words that make so many tokens.
func (p *prompter) draw(ctx context.Context, tokens int) (drawn prompt, err error) {
	// Tokenizing in pieces keeps each call within the server's limits.
	const pieceWords = 256
	if !p.exact {
		return prompt{text: p.words(tokens)}, nil
	}
	for len(drawn.ids) < tokens {
		ids, err := p.server.Tokenize(ctx, p.words(min(pieceWords, tokens-len(drawn.ids))))
		if err != nil {
			return drawn, err
		}
		drawn.ids = append(drawn.ids, ids...)
	}
	if drawn.ids = drawn.ids[:tokens]; p.chat() && tokens > 0 {
		drawn.text, err = p.server.Detokenize(ctx, drawn.ids)
	}
	return drawn, err
}

func (p *prompter) words(count int) string {
	var text strings.Builder
	for range count {
		text.WriteString(" " + words[p.random.IntN(len(words))])
	}
	return text.String()
}
