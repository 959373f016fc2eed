package responses

import (
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

// API serves the routes of one server. Any goroutine may use it.
type API struct {
	// store is nil if nothing is stored.
	store *store
}

// New returns an API whose store takes at most storeBytes. With 0 it has none.
func New(storeBytes int) *API {
	if storeBytes == 0 {
		return &API{}
	}
	return &API{store: newStore(storeBytes)}
}

// Create serves POST /v1/responses.
func (a *API) Create(s *generate.Service, x *wire.Exchange) error {
	conversation, items, err := readConversation(a.store, x)
	if err != nil {
		return err
	}
	chat, tools := readChat(x.Body, items)
	options := readOptions(s, x)
	streamed := x.Body.Get("stream").Bool(false)
	b := &builder{tools: tools, conversation: conversation, response: response{
		ID: x.ReplyID("resp_"), Object: "response", CreatedAt: x.Arrived.Unix(), Model: s.Name(),
		Status: inProgress, Output: []*item{}, settings: newSettings(x.Body, chat, options),
	}}
	b.response.Store = conversation.keep
	if conversation.keep {
		if err := conversation.checkSize(b.response.echoed().MemoryBytes()); err != nil {
			return err
		}
	}
	if err := x.KeepEchoed(b.response.echoed()); err != nil {
		return err
	}
	if b.run, err = s.StartChat(x, b.response.ID, chat, options); err != nil {
		return err
	}
	if streamed {
		return x.Stream(b.stream, b.endStream)
	}
	deltas, err := b.run.Whole()
	if err != nil {
		return err
	}
	if err := b.add(deltas[0]); err != nil {
		return err
	}
	return x.Reply(b.response)
}
