package regular

import (
	"testing"

	"github.com/dlclark/regexp2"

	"troupe/http/internal/text/grammar/effort"
)

// A backtracking engine is the reference, on every short string over an alphabet.
func TestPatternsAgreeWithBacktracking(t *testing.T) {
	texts := []string{""}
	for i := 0; len([]rune(texts[i])) < 5; i++ {
		for _, c := range "ab0.é" {
			texts = append(texts, texts[i]+string(c))
		}
	}
	for _, pattern := range []string{
		``, `a`, `^a|b$`, `^(a|ab)*0?$`, `[^a]{2,3}`, `(?i)A\u00c9`, `a^b`, `\.\d+$`,
		`^(?!\.)(?!.*\.\.)[ab.]+$`, `^(?=.*\d)(?=.*a).{3,}$`, `a(?=b)`, `a(?!b)`, `^(a(?!a)|b)+$`, `^(?!a)b|0`,
		`^(?!^[-+.]*$)[+-]?0*(?:\d{0,1}|(?=[\d.]{1,3}0*$)\d{0,1}\.\d{0,1}0*$)`, `(?=a(?!b))..`,
	} {
		check := func(build func(string) (*Language, error), reference string) {
			l, err := build(pattern)
			if err != nil {
				t.Fatalf("%s: %v", pattern, err)
			}
			engine := regexp2.MustCompile(reference, regexp2.None)
			for _, text := range texts {
				if want, _ := engine.MatchString(text); l.Has(text) != want {
					t.Fatalf("%s matches %q: %v, want %v", reference, text, !want, want)
				}
			}
		}
		check(NewBuilder(effort.Unlimited()).Containing, pattern)
		check(NewBuilder(effort.Unlimited()).Matching, `^(?:`+pattern+`)$`)
	}
}
