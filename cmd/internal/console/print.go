package console

import (
	"fmt"
	"strings"
	"unicode"

	"troupe/cmd/internal/client"
)

// printer prints one answer as it arrives, with its reasoning between think tags.
type printer struct {
	// onTerminal means that control characters would be obeyed, so they are left out.
	onTerminal bool
	// thinking means that a think tag is open.
	thinking bool
	// content is the answer so far, without the reasoning.
	content strings.Builder
}

func (p *printer) print(piece client.Text) {
	if piece.Reasoning != "" && !p.thinking {
		p.thinking = true
		fmt.Print("<think>")
	}
	p.write(piece.Reasoning)
	if piece.Content != "" {
		p.endThought()
	}
	p.write(piece.Content)
	p.content.WriteString(piece.Content)
}

func (p *printer) write(text string) {
	if p.onTerminal {
		text = withoutControls(text)
	}
	fmt.Print(text)
}

func (p *printer) endThought() {
	if p.thinking {
		p.thinking = false
		fmt.Println("</think>")
	}
}

func (p *printer) end() {
	p.endThought()
	fmt.Println()
}

// withoutControls keeps a server's text from moving the cursor or setting the clipboard.
func withoutControls(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// printStats prints the time to the first chunk, and the tokens a second over the
// whole request. A reply that has ended has at least one chunk.
func printStats(reply client.Reply) {
	first := reply.Chunks[0]
	last := reply.Chunks[len(reply.Chunks)-1]
	tokens := reply.Usage.OutputTokens
	fmt.Printf("TTFT: %.2f ms\n", first.Seconds()*1000)
	fmt.Printf("TPS: %.2f tokens/s (%d tokens)\n", float64(tokens)/last.Seconds(), tokens)
}
