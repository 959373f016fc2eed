package grammar

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"troupe/http/internal/budget"
)

// wideChoice takes about 100 kB when it is compiled.
func wideChoice(number int) Spec { return Choice(texts(fmt.Sprint(number, strings.Repeat("a", 1000)))) }

func TestGrammarsInUseAreCountedOnceOrByTheirRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cacheBytes = 1 << 20
		compiler := NewCompiler(mini().tok, mini().tok.Size(), mini().stops, cacheBytes)
		limits := budget.NewLimits(budget.UsualBytes, 2)
		limits.HeldBytes = 2 << 20
		b := budget.New(limits)
		all, endAll := context.WithCancel(t.Context())
		compile := func(spec Spec) error {
			ctx, end := b.Open(all)
			context.AfterFunc(ctx, end)
			_, err := compiler.Compile(ctx, spec)
			return err
		}
		for range 100 {
			if err := compile(wideChoice(0)); err != nil || b.HeldBytes() > 0 {
				t.Fatalf("a shared grammar made its requests hold %d bytes: %v", b.HeldBytes(), err)
			}
		}
		var err error
		for i := 1; err == nil && i < 100; i++ {
			err = compile(wideChoice(i))
		}
		if !errors.Is(err, budget.ErrBusy) || compiler.grammars.bytes > cacheBytes/2 {
			t.Errorf("got %v, with %d bytes cached", err, compiler.grammars.bytes)
		}
		endAll()
		synctest.Wait()
		if cache := compiler.grammars; len(cache.entries) != len(cache.idle) || len(cache.idle) > 5 {
			t.Errorf("%d grammars remain, and %d of them are idle", len(cache.entries), len(cache.idle))
		}
	})
}

func TestIdleGrammarsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		compiler := NewCompiler(mini().tok, mini().tok.Size(), mini().stops, 1<<30)
		for i := range maxIdleGrammars + 10 {
			ctx, end := context.WithCancel(t.Context())
			if _, err := compiler.Compile(ctx, Choice(texts(fmt.Sprint(i)))); err != nil {
				t.Fatal(err)
			}
			end()
		}
		synctest.Wait()
		if kept := len(compiler.grammars.entries); kept != maxIdleGrammars {
			t.Errorf("the cache has %d grammars", kept)
		}
	})
}

func TestALeavingClientsErrorIsNotCached(t *testing.T) {
	spec := Regex(`[ab]*a[ab]{9}`)
	left, leave := context.WithCancel(t.Context())
	leave()
	for range 20 {
		if _, err := mini().Compile(left, spec); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
	}
	mini().compile(t, spec)
}

// Each level once quoted the one inside it, which doubled the backslashes.
func TestDeepConstantsAreComparedInLinearSpace(t *testing.T) {
	constant := strings.Repeat("[", 100) + `"a"` + strings.Repeat("]", 100)
	schema := parse(t, fmt.Sprintf(`{"enum": [%s, 1], "const": %[1]s}`, constant))
	mini().check(t, []example{{JSONSchema(schema), texts(constant), texts("1")}})
}
