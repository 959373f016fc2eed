// Package jinja renders Jinja templates as transformers sets Jinja up: an
// immutable sandbox with trim_blocks, lstrip_blocks, loop controls, its own
// tojson, raise_exception and strftime_now. Values print as Python prints them.
//
// A template can reach nothing but its variables: include, import and extends
// are refused by name, like anything else that is not supported. A render yields
// its turn on the budget now and then, and stops when its context ends or at the
// limits in limits.go. A Template never changes and is safe for concurrent use.
package jinja

import (
	"context"
	"errors"
	"fmt"

	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
)

// Template is a parsed template.
type Template struct {
	body []statement
	// untrusted says that the source came with a request.
	untrusted bool
}

// ErrLimit is wrapped by the error of a render that used up its steps, work or output.
var ErrLimit = errors.New("the limit")

// failure is a template's error on its way up the stack. As in text/template,
// it travels by panic and never leaves the package.
type failure struct{ error }

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

// catch turns a failure into an error that names the line.
func catch(err *error, line func() int) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = fmt.Errorf("line %d: %w", line(), cause.error)
	default:
		panic(cause)
	}
}

// Parse reads the source of a template that the operator chose.
func Parse(source string) (*Template, error) { return parseSource(context.Background(), source) }

// ParseUntrusted reads a source that came with a request. The template, and all that
// a render of it builds, count against the budget in ctx.
func ParseUntrusted(ctx context.Context, source string) (*Template, error) {
	t, err := parseSource(ctx, source)
	if err == nil {
		t.untrusted = true
	}
	return t, err
}

func parseSource(ctx context.Context, source string) (*Template, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("the template has %d bytes; the limit is %d", len(source), maxSourceBytes)
	}
	tokens, err := lex(ctx, source)
	if err != nil {
		return nil, err
	}
	body, err := parse(tokens)
	if err != nil {
		return nil, err
	}
	return &Template{body: body}, nil
}

// Render returns the template's output. The members of variables, an object,
// are its global names. An error is the template's, or wraps ctx's or the budget's.
func (t *Template) Render(ctx context.Context, variables jsonvalue.Value) (output string, err error) {
	hold := budget.NewHold(ctx)
	defer hold.Release()
	r := &renderer{
		ctx: ctx, untrusted: t.untrusted, usage: newUsage(hold, variables),
		scope: &scope{}, globals: dictFromJSON(variables),
	}
	defer catch(&err, func() int { return r.line })
	r.yield()
	r.run(t.body)
	return string(r.out), nil
}

// renderer is the state of one render.
type renderer struct {
	ctx context.Context
	// untrusted is the template's.
	untrusted bool
	usage

	globals *dict
	scope   *scope
	// out is the output so far, and then that of the blocks being captured.
	out []byte
	// line is that of the statement being run, for errors.
	line int
	// namespaceWrites counts the only effect a template has besides output.
	namespaceWrites int
}
