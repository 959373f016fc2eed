package wire

import (
	"slices"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// Limits on what one request can bring into the log.
const (
	maxWarnings    = 64
	maxWarnedBytes = 64
)

// unreadFields is the message about a field that no handler has asked for.
const unreadFields = "ignored request fields that have no meaning here"

// Warning is a part of a request that was served without it, or only in part.
type Warning struct {
	// Message is a constant that says what was done.
	Message string
	// Name says to what. It is short, and may be the client's own text.
	Name string
}

// Warn has the log name something that the request asked for and does not get.
func (f *Field) Warn(message, name string) {
	f.body.warn(Warning{Message: message, Name: clipName(name)})
}

func (b *body) warn(warning Warning) {
	if len(b.warnings) < maxWarnings && !slices.Contains(b.warnings, warning) {
		b.warnings = append(b.warnings, warning)
	}
}

// clipName copies, so that a name does not keep a long string alive.
func clipName(name string) string {
	return strings.Clone(strings.ToValidUTF8(name[:min(len(name), maxWarnedBytes)], ""))
}

// Accept counts members as read that ask for nothing which the reply would lack,
// such as the id of a past message.
func (f *Field) Accept(keys ...string) {
	for _, key := range keys {
		f.place.member(key)
	}
}

// AcceptAll counts every member as read. It is for an object that is read by key
// and also handed on whole.
func (f *Field) AcceptAll() {
	if f.place != nil {
		f.place.whole = true
	}
}

// place records which members a handler has asked for at one path of a body. All
// the items of a list share the list's place, so the record is only as large as the
// handler's code. A nil place records nothing.
type place struct {
	// members has the place of each key that was asked for. If there is none, the value
	// was taken whole, as a schema is.
	members map[string]*place
	// whole means that it was taken whole as well.
	whole bool
}

func (p *place) member(key string) *place {
	if p == nil {
		return nil
	}
	if p.members == nil {
		p.members = map[string]*place{}
	}
	if p.members[key] == nil {
		p.members[key] = &place{}
	}
	return p.members[key]
}

// warnOfUnread warns of each member below value that nothing has asked for. Path is
// the keys that lead to value.
func (b *body) warnOfUnread(value jsonvalue.Value, p *place, path []string) {
	if p.members == nil || p.whole {
		return
	}
	for _, item := range value.Items() {
		b.warnOfUnread(item, p, path)
	}
	for _, member := range value.Members() {
		b.visit()
		if read := p.members[member.Key]; read != nil {
			b.warnOfUnread(member.Value, read, append(path, member.Key))
		} else if !member.Value.IsNull() && len(b.warnings) < maxWarnings {
			b.warn(Warning{Message: unreadFields, Name: strings.Join(append(path, clipName(member.Key)), ".")})
		}
	}
}

// reportWarnings tells [Exchange.OnWarnings] of a body that has been read.
func (x *Exchange) reportWarnings() {
	if x.OnWarnings == nil || x.Body == nil || x.Body.Err() != nil {
		return
	}
	const usualDepth = 8
	read := x.Body.body
	read.warnOfUnread(x.Body.value, x.Body.place, make([]string, 0, usualDepth))
	if len(read.warnings) > 0 {
		x.OnWarnings(read.warnings)
	}
}
