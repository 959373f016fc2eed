package flags

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// configName is the flag that ConfigFile returns.
	configName     = "config"
	maxConfigBytes = 1 << 20
)

// ConfigFile returns the flag that reads more flags from a YAML file.
func ConfigFile() Flag {
	return Flag{
		Name: configName, Arg: "FILE", Help: "YAML whose keys are flag names; the command line wins",
		Value: Custom(One, func(string) error { return nil }),
	}
}

// ConfigFileError is a mistake that ends the reading of a config file, so that some of its
// flags may be missing.
type ConfigFileError struct{ error }

// addConfigFile adds the file's settings for flags that the command line lacks.
func (r *reading) addConfigFile() {
	config := r.settingOf(r.command.named(configName))
	if config == nil || config.unset() {
		return
	}
	path := config.words[0]
	file := &reading{command: r.command}
	data, err := ReadSmallFile(path)
	if err == nil {
		err = file.readYAML(data)
	}
	if err != nil {
		err = ConfigFileError{err}
	}
	r.refuse("--config "+path+": ", errors.Join(append(file.mistakes, err)...))
	for _, s := range file.settings {
		if r.settingOf(s.flag) == nil {
			r.settings = append(r.settings, s)
		}
	}
	if len(bytes.TrimSpace(data)) == 0 && err == nil {
		r.notef("--config %s is empty, so it sets no flag and no key", path)
	}
	r.notices = append(r.notices, file.notices...)
}

// ReadSmallFile reads a file that a flag names, and refuses one over 1 MiB.
func ReadSmallFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if len(data) > maxConfigBytes {
		err = fmt.Errorf("the file is over the limit of %d bytes", maxConfigBytes)
	}
	return data, errors.Join(err, file.Close())
}

// readYAML records the mistakes of single lines, and returns one that ends the reading.
func (r *reading) readYAML(data []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for documents := 0; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%w; the file must hold YAML alone, with an ordinary space after each colon and no tabs", err)
		}
		if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
			continue
		}
		top := document.Content[0]
		if top.Kind != yaml.MappingNode {
			return errors.New("write one flag on each line, as in \"port: 8000\"")
		}
		if documents++; documents > 1 {
			r.refuse("", fmt.Errorf("line %d: another YAML document begins here; remove the \"---\" before it", top.Line))
		}
		for i := 0; i < len(top.Content); i += 2 {
			key := top.Content[i]
			r.refuse(fmt.Sprintf("line %d: ", key.Line), r.readEntry(key.Value, target(top.Content[i+1])))
		}
	}
}

func (r *reading) readEntry(key string, value *yaml.Node) error {
	n, err := r.lookUp(key)
	if err != nil {
		return err
	}
	on, isBool := yamlBool(value)
	switch {
	case n.flag.Name == configName:
		return errors.New("a config file cannot name another")
	case value.Tag == "!!null" && value.Value == "":
		n.flag.Value.lose(fmt.Sprintf("%q has no value in the config file; put quotes around one that begins with # or &", key))
		return nil
	case value.Tag == "!!null" || value.Kind == yaml.SequenceNode && len(value.Content) == 0:
		if n.flag.Value.onLoss != nil {
			r.notef("%q is empty in the config file, so the flag is not set", key)
		}
		return nil
	case isBool && !on && n.path == "":
		// vLLM drops a false, and one file must mean the same to both programs.
		n.flag.Value.lose(fmt.Sprintf("%q is false in the config file, which sets nothing; put quotes around the value", key))
		if n.flag.Value.initial == "on" && !n.negated {
			r.notef("\"%s: false\" is ignored, as in vLLM; write \"no-%s: true\"", key, n.flag.Name)
		}
		return nil
	case isBool && n.flag.Value.shape == optional:
		return r.record(n, nil)
	}
	words, err := yamlWords(n, value)
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return r.record(n, words)
}

// yamlWords returns a value as it would be typed on the command line.
func yamlWords(n name, value *yaml.Node) (words []string, err error) {
	if value.Kind == yaml.ScalarNode && n.path == "" {
		return []string{scalarText(value)}, nil
	}
	if value.Kind != yaml.SequenceNode || n.path != "" {
		var text bytes.Buffer
		err := writeJSON(&text, value, 0)
		return []string{text.String()}, err
	}
	if n.flag.Value.shape != Many && len(value.Content) > 1 {
		return nil, errors.New("takes one value, not a list")
	}
	for _, item := range value.Content {
		if item = target(item); item.Kind != yaml.ScalarNode {
			return nil, errors.New("takes a list of plain values")
		}
		words = append(words, scalarText(item))
	}
	return words, nil
}

// scalarText drops the line break that ends a block after "|" or ">".
func scalarText(node *yaml.Node) string {
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return strings.TrimSuffix(node.Value, "\n")
	}
	return node.Value
}

func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// yamlBools are the booleans of YAML 1.1, which is what vLLM reads.
var yamlBools = regexp.MustCompile(`^(?i:true|false|yes|no|on|off)$`)

func yamlBool(node *yaml.Node) (on, ok bool) {
	if node.Kind != yaml.ScalarNode || node.Style != 0 || !yamlBools.MatchString(node.Value) {
		return false, false
	}
	on, err := ParseBool(node.Value)
	return on, err == nil
}

// writeJSON keeps the order of keys. Its limits end aliases that loop or multiply.
func writeJSON(out *bytes.Buffer, node *yaml.Node, depth int) error {
	const maxDepth = 32
	if depth > maxDepth || out.Len() > maxConfigBytes {
		return fmt.Errorf("the value is over the limit of %d levels or %d bytes", maxDepth, maxConfigBytes)
	}
	if node = target(node); node.Kind == yaml.ScalarNode {
		out.Write(scalarJSON(node))
		return nil
	}
	brackets := "[]"
	if node.Kind == yaml.MappingNode {
		brackets = "{}"
	}
	out.WriteByte(brackets[0])
	for i, item := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if i > 0 && (isKey || node.Kind == yaml.SequenceNode) {
			out.WriteByte(',')
		}
		if isKey {
			out.Write(append(encode(item.Value), ':'))
		} else if err := writeJSON(out, item, depth+1); err != nil {
			return err
		}
	}
	out.WriteByte(brackets[1])
	return nil
}

func scalarJSON(node *yaml.Node) []byte {
	if on, ok := yamlBool(node); ok {
		return fmt.Append(nil, on)
	}
	if node.Tag == "!!null" {
		return []byte("null")
	}
	if node.Tag == "!!int" || node.Tag == "!!float" {
		if whole, err := ParseInt(node.Value); err == nil && !strings.Contains(node.Value, ".") {
			return encode(whole)
		}
		if number, err := ParseFloat(node.Value); err == nil {
			return encode(number)
		}
	}
	return encode(node.Value)
}
