package regular

import (
	"regexp"
	"strings"
)

var (
	// patternPiece is an escape, a character class, or any other character. A class
	// that is never closed takes the rest, or each "[" would search it again.
	patternPiece = regexp.MustCompile(`(?s)\[\^\]|\[\^?\]?(\[:\w+:\]|\\.|[^\]\\])*(\]|\\?$)|` + escapeSource + `|.`)
	escape       = regexp.MustCompile(`(?s)` + escapeSource)
)

const (
	escapeSource = `\\u\{[[:xdigit:]]+\}|\\u[[:xdigit:]]{4}|\\U[[:xdigit:]]{8}|\\.`
	// wideSpace is white space in any dialect. A negation must exclude it all.
	wideSpace = `\t-\r\x1c-\x1f\x85\x{feff}\pZ`
)

// translate rewrites JavaScript's and Python's spellings as Go's, and returns
// the pattern's pieces.
func translate(pattern string) []string {
	pieces := patternPiece.FindAllString(pattern, -1)
	for i, piece := range pieces {
		switch piece {
		case `[^]`:
			pieces[i] = `(?s:.)`
		case `\S`:
			pieces[i] = `[^` + wideSpace + `]`
		case `\Z`:
			pieces[i] = `$`
		default:
			pieces[i] = escape.ReplaceAllStringFunc(piece, func(e string) string {
				switch {
				case e == `\s` && strings.HasPrefix(piece, "[^"):
					return wideSpace
				case len(e) > 2 && (e[1] == 'u' || e[1] == 'U'):
					return `\x{` + strings.Trim(e[2:], "{}") + `}`
				default:
					return e
				}
			})
		}
	}
	return pieces
}
