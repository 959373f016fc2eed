package flags

import (
	"fmt"
	"iter"
	"strings"
)

// name is a flag as it was typed.
type name struct {
	flag    *Flag
	negated bool
	// path is what follows the first dot.
	path string
}

func (c *Command) all() iter.Seq[*Flag] {
	return func(yield func(*Flag) bool) {
		for _, group := range c.Groups {
			for i := range group.Flags {
				if !yield(&group.Flags[i]) {
					return
				}
			}
		}
	}
}

func (c *Command) named(text string) *Flag {
	for flag := range c.all() {
		if text != "" && (flag.Name == text || flag.Short == text) {
			return flag
		}
	}
	return nil
}

// lookUp finds the flag that typed names, with or without its dashes.
func (r *reading) lookUp(typed string) (name, error) {
	text, path, dotted := strings.Cut(strings.TrimLeft(typed, "-"), ".")
	text = strings.ReplaceAll(text, "_", "-")
	n := name{flag: r.command.named(text), path: path}
	if positive, ok := strings.CutPrefix(text, "no-"); ok && n.flag == nil {
		if flag := r.command.named(positive); flag != nil && flag.Value.shape == Switch {
			n.flag = flag
			n.negated = true
		}
	}
	if n.flag == nil {
		n.flag = r.command.abbreviated(text)
		if n.flag == nil {
			return n, r.command.unknown(text)
		}
		r.notef("--%s is read as --%s", text, n.flag.Name)
	}
	if dotted && (path == "" || n.flag.Value.shape != Object) {
		return n, fmt.Errorf("%s: only a flag that holds a JSON object takes a key after a dot", typed)
	}
	return n, nil
}

// abbreviated returns the one flag whose name has text as its first words. A
// name that stops inside a word is more likely a typo.
func (c *Command) abbreviated(text string) (only *Flag) {
	for flag := range c.all() {
		if strings.Contains(text, "-") && strings.HasPrefix(flag.Name, text+"-") {
			if only != nil {
				return nil
			}
			only = flag
		}
	}
	return only
}

func (c *Command) unknown(text string) error {
	var names []string
	for flag := range c.all() {
		names = append(names, flag.Name)
		if flag.Value.shape == Switch && strings.HasPrefix(text, "no-") {
			names = append(names, "no-"+flag.Name)
		}
	}
	if near := Nearest(text, names); near != "" {
		return fmt.Errorf("%w --%s; did you mean --%s?", ErrUnknown, text, near)
	}
	return fmt.Errorf("%w --%s; --help lists the flags", ErrUnknown, text)
}

// Nearest returns the name that text most resembles, or "" if none is close.
func Nearest(text string, names []string) (nearest string) {
	const longestTypo = 100
	if len(text) > longestTypo {
		return ""
	}
	text = strings.ToLower(text)
	least := len(text)/2 + 2
	for _, name := range names {
		distance := editDistance(text, name)
		if len(text) >= 4 && strings.Contains(name, text) {
			distance = min(distance, 2)
		}
		if distance < least {
			nearest = name
			least = distance
		}
	}
	return nearest
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	table := make([][]int, len(a)+1)
	for i := range table {
		table[i] = make([]int, len(b)+1)
		for j := range table[i] {
			switch {
			case i == 0 || j == 0:
				table[i][j] = i + j
			case a[i-1] == b[j-1]:
				table[i][j] = table[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				table[i][j] = 1 + min(table[i-1][j], table[i][j-1], table[i-2][j-2])
			default:
				table[i][j] = 1 + min(table[i-1][j], table[i][j-1], table[i-1][j-1])
			}
		}
	}
	return table[len(a)][len(b)]
}
