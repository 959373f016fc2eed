package responses

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/jsonvalue"
)

// The number of items on a page, unless the client chooses, and at most.
const (
	usualPageItems = 20
	mostPageItems  = 100
)

var errNothingStored = wire.Errorf(http.StatusNotFound, "response_id", "this server stores no responses; %s", enableStore)

func (a *API) find(id string) (*record, error) {
	if a.store == nil {
		return nil, errNothingStored
	}
	found := a.store.get(id)
	if found == nil {
		return nil, errNotStored("response_id", "response", id)
	}
	return found, nil
}

// Retrieve serves GET /v1/responses/ID.
func (a *API) Retrieve(x *wire.Exchange, id string, query url.Values) error {
	found, err := a.find(id)
	if err != nil {
		return err
	}
	if streamed, _ := strconv.ParseBool(query.Get("stream")); streamed {
		return wire.Invalid("stream", "a stored response cannot be streamed again; leave stream out")
	}
	if err := x.Keep(found.replyBytes); err != nil {
		return err
	}
	return x.Reply(found.response)
}

// Delete serves DELETE /v1/responses/ID. Responses that followed it keep its items.
func (a *API) Delete(x *wire.Exchange, id string, _ url.Values) error {
	if a.store == nil {
		return errNothingStored
	}
	if !a.store.delete(id) {
		return errNotStored("response_id", "response", id)
	}
	return x.Reply(wire.Object{wire.Key("id", id), wire.Key("object", "response"), wire.Key("deleted", true)})
}

// InputItems serves GET /v1/responses/ID/input_items.
func (a *API) InputItems(x *wire.Exchange, id string, query url.Values) error {
	found, err := a.find(id)
	if err != nil {
		return err
	}
	items, more, err := choosePage(found.inputItems(), query)
	if err != nil {
		return err
	}
	values := make([]jsonvalue.Value, len(items))
	for i, item := range items {
		values[i] = inFullForm(item.value)
	}
	page := jsonvalue.NewArray(values...)
	if err := x.KeepEchoed(page); err != nil {
		return err
	}
	var firstID, lastID jsonvalue.Value
	if len(values) > 0 {
		firstID = values[0].Get("id")
		lastID = values[len(values)-1].Get("id")
	}
	return x.Reply(wire.Object{
		wire.Key("object", "list"), wire.Key("data", page),
		wire.Key("first_id", firstID), wire.Key("last_id", lastID), wire.Key("has_more", more),
	})
}

// choosePage applies the query's order, after and limit.
func choosePage(all []*storedItem, query url.Values) (page []*storedItem, more bool, err error) {
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(usualPageItems)))
	if err != nil || limit < 1 || limit > mostPageItems {
		return nil, false, wire.Invalid("limit", "limit must be from 1 to %d, not %.40q", mostPageItems, query.Get("limit"))
	}
	page = slices.Clone(all)
	switch order := query.Get("order"); order {
	case "", "desc":
		slices.Reverse(page)
	case "asc":
	default:
		return nil, false, wire.Invalid("order", "order must be asc or desc, not %.40q", order)
	}
	if after := query.Get("after"); after != "" {
		// An id may occur twice. Going on from the last lets a reader of all pages end.
		at := len(page) - 1
		for at >= 0 && page[at].id() != after {
			at--
		}
		if at < 0 {
			return nil, false, wire.Invalid("after", "after is %.80q, which is no input item of this response; use the last_id of a page", after)
		}
		page = page[at+1:]
	}
	return slices.Clone(page[:min(limit, len(page))]), len(page) > limit, nil
}

// inFullForm gives a message the type and the list of parts that a request may leave out.
func inFullForm(item jsonvalue.Value) jsonvalue.Value {
	if item.Get("type").IsNull() {
		item = item.With("type", jsonvalue.NewString("message"))
	}
	if item.Get("content").Kind() != jsonvalue.String {
		return item
	}
	part := objectOf("type", jsonvalue.NewString("input_text"))
	if item.Get("role").Text() == "assistant" {
		part = objectOf("type", jsonvalue.NewString("output_text")).With("annotations", jsonvalue.NewArray())
	}
	return item.With("content", jsonvalue.NewArray(part.With("text", item.Get("content"))))
}
