package flags

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// readArgs reports whether help was asked for.
func (r *reading) readArgs(args []string) (help bool) {
	// A script saved on Windows leaves a carriage return on each line's last word.
	args = slices.Clone(args)
	for i := range args {
		args[i] = strings.TrimSuffix(args[i], "\r")
	}
	for len(args) > 0 {
		word, rest := args[0], args[1:]
		var taken int
		var err error
		switch {
		case word == "-h" || word == "--help" || strings.HasPrefix(word, "--help="):
			return true
		case strings.TrimSpace(word) == "":
		case isFlag(word):
			taken, err = r.readFlag(word, rest)
		default:
			err = r.readPositional(word)
		}
		r.refuse("", err)
		args = rest[taken:]
	}
	return false
}

// isFlag tells a flag from a value, which may be a negative number.
func isFlag(word string) bool {
	name := strings.TrimLeft(word, "-")
	return name != word && name != "" && unicode.IsLetter(rune(name[0]))
}

func (r *reading) readPositional(word string) error {
	flag := r.command.named(r.command.Positional)
	if flag == nil || r.settingOf(flag) != nil {
		return fmt.Errorf("unexpected argument %q; put quotes around a value that has spaces", word)
	}
	return r.record(name{flag: flag}, []string{word})
}

// readFlag returns how many words of rest it took as the flag's value.
func (r *reading) readFlag(word string, rest []string) (taken int, err error) {
	typed, value, attached := strings.Cut(word, "=")
	if level, ok := strings.CutPrefix(word, "-O"); ok && len(level) == 1 {
		typed = "-O"
		value = level
		attached = true
	}
	if end := slices.IndexFunc(rest, isFlag); end >= 0 {
		rest = rest[:end]
	}
	n, err := r.lookUp(typed)
	switch {
	case err != nil && attached:
		return 0, err
	case err != nil:
		return len(rest), err // The words after it are most likely its value.
	case attached:
		return 0, r.record(n, []string{value})
	}
	switch shape := n.flag.Value.shape; {
	case shape == Switch:
		if len(rest) > 0 && (strings.EqualFold(rest[0], "true") || strings.EqualFold(rest[0], "false")) {
			taken = 1
		}
	case len(rest) == 0 && shape != optional:
		return 0, fmt.Errorf("--%s needs a value", n.flag.Name)
	case shape == Many:
		taken = len(rest)
	default:
		taken = min(1, len(rest))
	}
	return taken, r.record(n, rest[:taken])
}
