package parser

import (
	"regexp"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// maxHeadBytes bounds what may precede a call's arguments. It keeps the search
// for them linear.
const maxHeadBytes = 1024

// call is a tool call being read.
type call struct {
	// head is the text so far, until the name is known.
	head strings.Builder
	// arguments is set once the name is known.
	arguments *arguments
}

func (p *Parser) wantsCall() bool {
	policy := p.splitter.options.Calls
	return policy == AllCalls || policy == FirstCall && p.calls == 0
}

func (p *Parser) readCall(text string) {
	if p.call == nil {
		if !p.wantsCall() {
			return
		}
		p.call = &call{}
	}
	for p.call.arguments == nil {
		before, after, brace := strings.Cut(text, "{")
		p.call.head.WriteString(before)
		if !brace {
			return
		}
		if head := p.call.head.String(); len(head) <= maxHeadBytes {
			if name, ok := p.splitter.dialect.calls.head(head); ok {
				p.startCall(name)
			}
		}
		p.call.head.WriteByte('{')
		text = after
	}
	p.emit(CallArguments, p.call.arguments.read(text))
}

func (p *Parser) startCall(name string) {
	p.calls++
	p.contentSpace.Reset()
	p.emit(CallName, name)
	p.call.arguments = newArguments(p.splitter.dialect.calls.quote, p.splitter.options.Parameters[name])
}

// endCall repairs what it can. A call that has no name becomes content, markers
// and all, so that it never vanishes.
func (p *Parser) endCall() {
	if p.readCall(""); p.call == nil {
		return
	}
	defer func() { p.call = nil }()
	if p.call.arguments == nil {
		format, text := p.splitter.dialect.calls, p.call.head.String()
		name, members, ok := format.whole(text)
		if !ok {
			p.content(format.open + text + format.close)
			return
		}
		p.startCall(name)
		p.emit(CallArguments, p.call.arguments.read(members))
	}
	p.emit(CallArguments, p.call.arguments.end())
}

var (
	// A name may hold closed parentheses. An open one starts the arguments.
	gemmaHeadPattern = regexp.MustCompile(`^\s*call:\s*([^\s{(](?:[^\n{(]|\([^\n{()]*\))*?)\s*$`)
	// A call with no braces: a bare name, or arguments in parentheses.
	gemmaWholePattern = regexp.MustCompile(`(?s)^\s*call:\s*([\w.-]+)\s*(?:\((.*)\))?\s*$`)
	hermesHeadPattern = regexp.MustCompile(`^\s*\{\s*"name"\s*:\s*"([^"\\]+)"\s*,\s*"arguments"\s*:\s*$`)
)

func gemmaHead(text string) (string, bool)  { return firstGroup(gemmaHeadPattern, text) }
func hermesHead(text string) (string, bool) { return firstGroup(hermesHeadPattern, text) }

func firstGroup(pattern *regexp.Regexp, text string) (string, bool) {
	groups := pattern.FindStringSubmatch(text)
	if groups == nil {
		return "", false
	}
	return groups[1], true
}

func gemmaWhole(text string) (name, members string, ok bool) {
	groups := gemmaWholePattern.FindStringSubmatch(text)
	if groups == nil {
		return "", "", false
	}
	return groups[1], groups[2], true
}

// hermesWhole takes the keys in any order, "parameters" for "arguments", and
// arguments that are JSON inside a string.
func hermesWhole(text string) (name, members string, ok bool) {
	object, err := jsonvalue.Parse([]byte(text))
	if err != nil || object.Get("name").Kind() != jsonvalue.String {
		return "", "", false
	}
	name = object.Get("name").Text()
	value, found := object.Lookup("arguments")
	if !found {
		value = object.Get("parameters")
	}
	if value.Kind() == jsonvalue.String {
		if value, err = jsonvalue.Parse([]byte(value.Text())); err != nil {
			return "", "", false
		}
	}
	if value.IsNull() {
		value = jsonvalue.NewObject()
	}
	members, ok = strings.CutPrefix(value.String(), "{")
	return name, members, ok && name != ""
}
