package responses

import (
	"encoding/json"
	"net/http"
	"slices"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

// What to do about a conversation that the server does not have.
const (
	enableStore = "start the server with VLLM_ENABLE_RESPONSES_API_STORE=1"
	sendHistory = "have the client set store to false and send the whole conversation in input"
)

// conversation is all the items that a request's model is to read, from the store and
// from the body.
type conversation struct {
	// store is nil if the server has none.
	store *store
	// keep means that the response is to be stored.
	keep bool
	// items are the conversation's so far. They are collected only if it is kept.
	items []*storedItem
	// count is the number of items, kept or not.
	count int
	// fetchedBytes is the memory of the items that came from the store, and newBytes of
	// those that will go there.
	fetchedBytes, newBytes int
}

// readConversation also returns each item as a field to read. It reserves the memory for
// that, as if the body had held them all.
func readConversation(s *store, x *wire.Exchange) (*conversation, []*wire.Field, error) {
	wanted := x.Body.Get("store")
	c := &conversation{store: s, keep: wanted.Bool(true) && s != nil}
	if s == nil && wanted.Bool(false) {
		wanted.Warn("responses are not stored; for that, "+enableStore, "store")
	}
	fields, err := c.readPrevious(x.Body.Get("previous_response_id"))
	if err != nil {
		return nil, nil, err
	}
	input := x.Body.Get("input")
	if len(fields) == 0 && !input.Is(jsonvalue.String) {
		input.Required().NotEmpty()
	}
	if input.Is(jsonvalue.String) {
		message := objectOf("role", jsonvalue.NewString("user")).With("content", input.Value())
		input = input.Replaced(jsonvalue.NewArray(message))
	}
	for item := range input.Items(generate.MaxMessages) {
		if item, err = c.readItem(item.Required()); err != nil {
			return nil, nil, err
		}
		fields = append(fields, item)
	}
	if err := x.Body.Err(); err != nil {
		return nil, nil, err
	}
	return c, fields, c.reserve(x)
}

func (c *conversation) readPrevious(field *wire.Field) (items []*wire.Field, err error) {
	id := field.Text()
	if id == "" {
		return nil, nil
	}
	if c.store == nil {
		return nil, errNoStore(field)
	}
	previous := c.store.get(id)
	if previous == nil {
		return nil, errNotStored(field.Param(), "response", id)
	}
	for _, item := range previous.items {
		items = append(items, c.addFetched(field, item))
	}
	return items, nil
}

// readItem returns item, or the stored one that it refers to.
func (c *conversation) readItem(item *wire.Field) (*wire.Field, error) {
	kind := item.Get("type").Text()
	id := item.Get("id")
	isReference := kind == "item_reference" || kind == "" && id.Set() && !item.Get("role").Set()
	if !isReference {
		c.addNew(item.Object())
		return item, nil
	}
	if c.store == nil {
		return nil, errNoStore(item)
	}
	stored := c.store.item(id.Required().Text())
	if stored == nil && item.Err() != nil {
		return nil, item.Err()
	}
	if stored == nil {
		return nil, errNotStored(item.Param(), "item", id.Text())
	}
	return c.addFetched(item, stored), nil
}

// addFetched returns item as a field in the place of the one that asked for it.
func (c *conversation) addFetched(place *wire.Field, item *storedItem) *wire.Field {
	c.count++
	c.fetchedBytes += item.bytes
	if c.keep {
		c.items = append(c.items, item)
	}
	return place.Replaced(item.value)
}

func (c *conversation) addNew(value jsonvalue.Value) {
	c.count++
	if !c.keep {
		return
	}
	lacksID := value.Get("id").IsNull()
	if lacksID {
		value = value.With("id", jsonvalue.NewString(wire.NewID("item_")))
	}
	item := newStoredItem(value, lacksID)
	c.newBytes += item.bytes
	c.items = append(c.items, item)
}

// reserve counts the items as the request's, since the store may drop them meanwhile.
func (c *conversation) reserve(x *wire.Exchange) error {
	if c.store == nil {
		return nil
	}
	if c.count > generate.MaxMessages {
		return wire.Invalid("input", "the conversation has %d items, over the limit of %d; start a new one", c.count, generate.MaxMessages)
	}
	if err := c.checkSize(0); err != nil {
		return err
	}
	if err := x.Keep(c.fetchedBytes + c.newBytes); err != nil {
		return err
	}
	return x.ReserveForMore(c.fetchedBytes)
}

// checkSize refuses a conversation that, with moreBytes, would take over half the store,
// or more than a body may hold.
func (c *conversation) checkSize(moreBytes int) error {
	mostBytes := min(c.store.mostBytes/2, wire.MaxBodyBytes)
	if bytes := c.fetchedBytes + c.newBytes + moreBytes; bytes > mostBytes {
		return wire.Invalid("input", "the conversation takes %d KiB, and a stored one may take %d KiB; shorten it, or %s",
			bytes>>10, mostBytes>>10, sendHistory)
	}
	return nil
}

// save stores a response that has ended, if that was asked for.
func (c *conversation) save(r response) error {
	if !c.keep {
		return nil
	}
	repeated := []jsonvalue.Value{r.echoed()}
	var output []*storedItem
	for _, made := range r.Output {
		text, err := json.Marshal(made)
		if err != nil {
			return err
		}
		value, err := jsonvalue.Parse(text)
		if err != nil {
			return err
		}
		repeated = append(repeated, value)
		output = append(output, newStoredItem(value, true))
	}
	whole := jsonvalue.NewArray(repeated...)
	c.store.put(&record{response: r, items: slices.Concat(c.items, output), responseBytes: whole.MemoryBytes(), replyBytes: wire.EchoedBytes(whole)})
	return nil
}

func errNoStore(field *wire.Field) error {
	return wire.Invalid(field.Param(), "%s refers to a stored response, but this server stores none; %s, or %s", field.Path(), enableStore, sendHistory)
}

func errNotStored(param, what, id string) error {
	return wire.Errorf(http.StatusNotFound, param, "the %s %.300q is not stored: it never was, or it was deleted, "+
		"or it made room for newer ones, or the server has restarted; %s", what, id, sendHistory)
}

func objectOf(key string, value jsonvalue.Value) jsonvalue.Value {
	return jsonvalue.NewObject(jsonvalue.Member{Key: key, Value: value})
}
