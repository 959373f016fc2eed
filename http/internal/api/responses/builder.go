package responses

import (
	"cmp"
	"strings"

	"troupe/http/internal/api/customtool"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/parser"
	"troupe/messages"
)

// event is the data of any event. Its type is also its name.
type event struct {
	Type     string    `json:"type"`
	Sequence int       `json:"sequence_number"`
	Response *response `json:"response,omitempty"`

	OutputIndex  *int   `json:"output_index,omitempty"`
	Item         *item  `json:"item,omitempty"`
	ItemID       string `json:"item_id,omitempty"`
	ContentIndex *int   `json:"content_index,omitempty"`
	Part         *part  `json:"part,omitempty"`

	Delta     string  `json:"delta,omitempty"`
	Text      string  `json:"text,omitempty"`
	Name      string  `json:"name,omitempty"`
	Arguments string  `json:"arguments,omitempty"`
	Input     *string `json:"input,omitempty"`
	Logprobs  none    `json:"logprobs,omitzero"`
}

// textTypes name an item's text in its part and its events.
var textTypes = map[parser.Kind]string{
	parser.Content: "output_text", parser.Reasoning: "reasoning_text", parser.CallArguments: "function_call_arguments",
}

// builder makes a response from deltas, and tells a stream of each change.
type builder struct {
	run      *generate.Run
	response response
	// tools finds the client's tool for each call.
	tools *toolbox
	// conversation stores the response once it has ended.
	conversation *conversation
	// events is nil for a whole reply.
	events *wire.Events
	sent   int

	// open is the last item until it is done. It takes events of one kind.
	open *item
	kind parser.Kind
	text strings.Builder
	// custom is set while the open item is a call of a custom tool, whose input is the text.
	custom *customtool.Input
}

func (b *builder) stream(events *wire.Events) error {
	b.events = events
	b.send("created", event{Response: &b.response})
	b.send(inProgress, event{Response: &b.response})
	return b.run.Stream(func(delta generate.Delta) error {
		return cmp.Or(b.add(delta), events.Err())
	})
}

func (b *builder) endStream(_ *wire.Events, cause *wire.Error) {
	if cause != nil {
		b.closeItem(incomplete)
		b.response.Status = failed
		b.response.Error = &failure{Code: "server_error", Message: cause.Message}
	}
	b.send(b.response.Status, event{Response: &b.response})
}

func (b *builder) send(name string, e event) {
	if b.events != nil {
		e.Type = "response." + name
		e.Sequence = b.sent
		b.events.Send(e.Type, e)
		b.sent++
	}
}

func (b *builder) add(delta generate.Delta) error {
	for _, piece := range delta.Events {
		if b.open == nil || piece.Kind != b.kind {
			b.closeItem(completed)
			b.openItem(piece)
		}
		switch {
		case piece.Kind == parser.CallName:
		case b.open.Type == searchCall: // It has no event for a delta.
			b.text.WriteString(piece.Text)
		case b.custom != nil:
			b.addText(b.custom.Add(piece.Text))
		default:
			b.addText(piece.Text)
		}
	}
	if delta.Finish == nil {
		return nil
	}
	b.response.Status = completed
	b.response.Usage = newUsage(b.run.Usage())
	if delta.Finish.Reason == messages.ReasonLength {
		b.response.Status = incomplete
		b.response.Incomplete = &cutDetails{Reason: "max_output_tokens"}
	}
	b.closeItem(b.response.Status)
	// It is stored before the client hears of its end, so the next turn can refer to it.
	return b.conversation.save(b.response)
}

func (b *builder) addText(text string) {
	if text != "" {
		b.text.WriteString(text)
		b.sendText("delta", event{Delta: text})
	}
}

func (b *builder) openItem(first parser.Event) {
	switch b.kind = first.Kind; b.kind {
	case parser.Content:
		b.open = &item{ID: wire.NewID("msg_"), Type: "message", Role: "assistant", Content: []part{}}
	case parser.Reasoning:
		b.open = &item{ID: wire.NewID("rs_"), Type: "reasoning", Content: []part{}, Summary: []part{}}
	default:
		b.openCall(b.tools.find(first.Text))
	}
	b.open.Status = inProgress
	b.response.Output = append(b.response.Output, b.open)
	b.send("output_item.added", event{OutputIndex: b.outputIndex(), Item: b.open})
	if b.kind != parser.CallArguments {
		b.sendAboutItem("content_part.added", event{Part: new(b.part())})
	}
}

func (b *builder) openCall(tool callee) {
	b.kind = parser.CallArguments
	b.open = &item{Type: tool.callType, CallID: wire.NewID("call_"), Namespace: tool.namespace, Name: tool.name}
	switch tool.callType {
	case customCall:
		b.open.ID = wire.NewID("ctc_")
		b.open.Input = new("")
		b.custom = &customtool.Input{}
	case searchCall:
		b.open.ID = wire.NewID("tsc_")
		b.open.Name = ""
		b.open.Execution = "client"
		b.open.Arguments = new(jsonvalue.NewObject())
	default:
		b.open.ID = wire.NewID("fc_")
		b.open.Arguments = new(jsonvalue.NewString(""))
	}
}

func (b *builder) closeItem(status string) {
	if b.open == nil {
		return
	}
	switch {
	case b.custom != nil:
		b.addText(b.custom.End())
		*b.open.Input = b.text.String()
		b.sendText("done", event{Input: b.open.Input})
	case b.open.Type == searchCall:
		*b.open.Arguments, _ = jsonvalue.Parse([]byte(b.text.String())) // Only a stream that failed can have cut them.
	case b.kind == parser.CallArguments:
		*b.open.Arguments = jsonvalue.NewString(b.text.String())
		b.sendText("done", event{Name: b.open.Name, Arguments: b.text.String()})
	default:
		b.open.Content = []part{b.part()}
		b.sendText("done", event{Text: b.text.String()})
		b.sendAboutItem("content_part.done", event{Part: &b.open.Content[0]})
	}
	b.open.Status = status
	b.send("output_item.done", event{OutputIndex: b.outputIndex(), Item: b.open})
	b.open = nil
	b.custom = nil
	b.text.Reset()
}

func (b *builder) part() part {
	p := part{Type: textTypes[b.kind], Text: b.text.String()}
	if b.kind == parser.Content {
		p.Annotations = none{}
	}
	return p
}

func (b *builder) outputIndex() *int { return new(len(b.response.Output) - 1) }

func (b *builder) sendText(stage string, e event) {
	if b.kind == parser.Content {
		e.Logprobs = none{}
	}
	name := textTypes[b.kind]
	if b.custom != nil {
		name = "custom_tool_call_input"
	}
	b.sendAboutItem(name+"."+stage, e)
}

func (b *builder) sendAboutItem(name string, e event) {
	e.OutputIndex = b.outputIndex()
	e.ItemID = b.open.ID
	if b.kind != parser.CallArguments {
		e.ContentIndex = new(0)
	}
	b.send(name, e)
}
