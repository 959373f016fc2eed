package anthropic

import (
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/text/parser"
)

// event is the data of any event but an error. Its type is also its name.
type event struct {
	Type    string   `json:"type"`
	Message *message `json:"message,omitempty"`
	Index   *int     `json:"index,omitempty"`
	Block   *block   `json:"content_block,omitempty"`
	Delta   *change  `json:"delta,omitempty"`
	Usage   *usage   `json:"usage,omitempty"`
}

// change adds to a block, or ends the message.
type change struct {
	Type        string `json:"type,omitempty"`
	Text        string `json:"text,omitempty"`
	Thinking    string `json:"thinking,omitempty"`
	PartialJSON string `json:"partial_json,omitempty"`
	*ending
}

// ping is the event that breaks a silence.
const ping = "event: ping\ndata: {\"type\":\"ping\"}\n\n"

type streamer struct {
	service *generate.Service
	events  *wire.Events
	run     *generate.Run
	reply   message
	// blocks counts the blocks opened. The last is open, and takes events of
	// the kind open.
	blocks int
	open   parser.Kind
}

func stream(service *generate.Service, x *wire.Exchange, run *generate.Run, reply message) error {
	produce := func(events *wire.Events) error {
		events.KeepAlive = ping
		s := &streamer{service: service, events: events, run: run, reply: reply}
		return run.Stream(s.sendDelta)
	}
	return x.Stream(produce, func(events *wire.Events, failure *wire.Error) {
		if failure != nil {
			events.Send("error", NewFailure(failure))
		} else {
			events.Send("message_stop", event{Type: "message_stop"})
		}
	})
}

func (s *streamer) send(e event) { s.events.Send(e.Type, e) }

func (s *streamer) sendDelta(delta generate.Delta) error {
	if delta.First {
		s.reply.Usage = newUsage(s.service, s.run)
		s.reply.Usage.OutputTokens = 0
		s.send(event{Type: "message_start", Message: &s.reply})
	}
	for _, piece := range delta.Events {
		s.sendPiece(piece)
	}
	if delta.Finish != nil {
		s.closeBlock()
		s.send(event{Type: "message_delta", Delta: &change{ending: new(newEnding(delta.Finish))}, Usage: new(newUsage(s.service, s.run))})
	}
	return s.events.Err()
}

func (s *streamer) sendPiece(piece parser.Event) {
	if s.blocks == 0 || piece.Kind != s.open {
		s.closeBlock()
		s.send(event{Type: "content_block_start", Index: new(s.blocks), Block: new(newBlock(piece, ""))})
		s.blocks++
		s.open = piece.Kind
	}
	var delta change
	switch piece.Kind {
	case parser.CallName:
		s.open = parser.CallArguments
		return
	case parser.CallArguments:
		delta = change{Type: "input_json_delta", PartialJSON: piece.Text}
	case parser.Reasoning:
		delta = change{Type: "thinking_delta", Thinking: piece.Text}
	case parser.Content:
		delta = change{Type: "text_delta", Text: piece.Text}
	}
	s.send(event{Type: "content_block_delta", Index: new(s.blocks - 1), Delta: &delta})
}

func (s *streamer) closeBlock() {
	if s.blocks > 0 {
		s.send(event{Type: "content_block_stop", Index: new(s.blocks - 1)})
	}
}
