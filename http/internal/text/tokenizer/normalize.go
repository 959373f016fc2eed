package tokenizer

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"troupe/http/internal/jsonvalue"
)

// rewriter changes text in one quick pass.
type rewriter func(string) string

// normalizer rewrites text before it is split into words.
type normalizer func(p *pace, text string) string

var unicodeForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func (t *Tokenizer) addNormalizer(spec jsonvalue.Value) error {
	n, err := readNormalizer(spec)
	if err == nil {
		t.normalizers = append(t.normalizers, n)
	}
	return err
}

func readNormalizer(spec jsonvalue.Value) (normalizer, error) {
	kind := typeOf(spec)
	if form, ok := unicodeForms[kind]; ok {
		return unicodeNormalizer(form), nil
	}
	switch kind {
	case "Replace":
		replace, err := readReplacement(spec)
		return func(_ *pace, text string) string { return replace(text) }, err
	case "Prepend":
		prefix := textOf(spec.Get("prepend"))
		return func(_ *pace, text string) string { return prefix + text }, nil
	default:
		return nil, unsupported("normalizer", kind)
	}
}

// unicodeNormalizer works in pieces that cannot affect each other.
func unicodeNormalizer(form norm.Form) normalizer {
	const pieceBytes = 4096
	return func(p *pace, text string) string {
		var normalized strings.Builder
		for text != "" {
			end := min(pieceBytes, len(text))
			for end < len(text) && (!utf8.RuneStart(text[end]) || !form.PropertiesString(text[end:]).BoundaryBefore()) {
				p.spend(1)
				end++
			}
			p.spend(end / 8)
			normalized.WriteString(normalizePiece(p, form, text[:end]))
			text = text[end:]
		}
		return normalized.String()
	}
}

// normalizePiece undoes the grapheme joiners with which package norm cuts runs of
// over 30 combining marks. The reference sorts such a run as a whole.
func normalizePiece(p *pace, form norm.Form, text string) string {
	withoutJoiners := func(text string) string { return strings.ReplaceAll(text, norm.GraphemeJoiner, "") }
	parts := strings.Split(text, norm.GraphemeJoiner)
	for i, part := range parts {
		parts[i] = applyForm(p, form, part)
		if strings.Contains(parts[i], norm.GraphemeJoiner) {
			decomposed := withoutJoiners(applyForm(p, norm.NFD, parts[i]))
			parts[i] = withoutJoiners(applyForm(p, form, sortMarks(p, decomposed)))
		}
	}
	return strings.Join(parts, norm.GraphemeJoiner)
}

// applyForm is form.String at a pace.
func applyForm(p *pace, form norm.Form, text string) string {
	if len(text) <= 16*yieldWork {
		return form.String(text)
	}
	var normalized strings.Builder
	var segments norm.Iter
	for segments.InitString(form, text); !segments.Done(); {
		segment := segments.Next()
		p.spend(len(segment))
		normalized.Write(segment)
	}
	return normalized.String()
}

// sortMarks puts each run of combining marks into canonical order, in linear time.
func sortMarks(p *pace, text string) string {
	sorted := make([]byte, 0, len(text))
	// run has the marks since the last starter, by their combining class.
	var run [256][]byte
	inRun := false
	endRun := func() {
		for class := 0; inRun && class < len(run); class++ {
			sorted = append(sorted, run[class]...)
			run[class] = run[class][:0]
		}
		inRun = false
	}
	for at, c := range text {
		p.spend(1)
		if class := norm.NFD.PropertiesString(text[at:]).CCC(); class != 0 {
			run[class] = utf8.AppendRune(run[class], c)
			inRun = true
		} else {
			endRun()
			sorted = utf8.AppendRune(sorted, c)
		}
	}
	endRun()
	return string(sorted)
}

func readReplacement(spec jsonvalue.Value) (rewriter, error) {
	old, replacement := textOf(spec.Get("pattern").Get("String")), textOf(spec.Get("content"))
	if old == "" {
		return nil, unsupported("Replace pattern", spec.Get("pattern").String())
	}
	return func(text string) string { return strings.ReplaceAll(text, old, replacement) }, nil
}
