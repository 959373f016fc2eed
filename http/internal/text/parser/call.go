package parser

import (
	"encoding/json"
	"io"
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
func (p *Parser) endCall(cut bool) {
	if p.readCall(""); p.call == nil {
		return
	}
	defer func() { p.call = nil }()
	format := p.splitter.dialect.calls
	if p.call.arguments != nil {
		p.emit(CallArguments, p.call.arguments.end(cut, format.tail))
		// Some models put further calls between the same markers.
		rest := strings.TrimPrefix(strings.TrimSpace(p.call.arguments.rest.String()), format.tail)
		p.addCalls(format.whole(strings.TrimLeft(rest, ", \n")))
		return
	}
	text := p.call.head.String()
	calls := format.whole(text)
	if len(calls) == 0 {
		p.content(format.open + text + format.close)
	}
	p.addCalls(calls)
}

// wholeCall is a call that was read only at its end.
type wholeCall struct {
	name string
	// members is what would follow the opening brace of its arguments.
	members string
}

func (p *Parser) addCalls(calls []wholeCall) {
	for _, call := range calls {
		if !p.wantsCall() {
			return
		}
		p.startCall(call.name)
		p.emit(CallArguments, p.call.arguments.read(call.members))
		p.emit(CallArguments, p.call.arguments.end(false, ""))
	}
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

func gemmaWhole(text string) []wholeCall {
	groups := gemmaWholePattern.FindStringSubmatch(text)
	if groups == nil {
		return nil
	}
	return []wholeCall{{name: groups[1], members: groups[2]}}
}

// hermesWhole reads a call, a list of calls, or calls one after another. It returns
// all of them or none.
func hermesWhole(text string) (calls []wholeCall) {
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var source json.RawMessage
		if err := decoder.Decode(&source); err == io.EOF {
			return calls
		} else if err != nil {
			return nil
		}
		value, err := jsonvalue.Parse(source)
		if err != nil {
			return nil
		}
		objects := []jsonvalue.Value{value}
		if value.Kind() == jsonvalue.Array {
			objects = value.Items()
		}
		for _, object := range objects {
			call, ok := readHermesCall(object)
			if !ok {
				return nil
			}
			calls = append(calls, call)
		}
	}
}

// readHermesCall takes the keys in any order, "parameters" for "arguments", and
// arguments that are JSON inside a string.
func readHermesCall(object jsonvalue.Value) (call wholeCall, ok bool) {
	name := object.Get("name")
	if name.Kind() != jsonvalue.String || name.Text() == "" {
		return call, false
	}
	value, found := object.Lookup("arguments")
	if !found {
		value = object.Get("parameters")
	}
	if value.Kind() == jsonvalue.String {
		var err error
		if value, err = jsonvalue.Parse([]byte(value.Text())); err != nil {
			return call, false
		}
	}
	if value.IsNull() {
		value = jsonvalue.NewObject()
	}
	members, ok := strings.CutPrefix(value.String(), "{")
	return wholeCall{name: name.Text(), members: members}, ok
}
