package flags

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Shape says which words after a flag are its value.
type Shape uint8

// The shapes.
const (
	// One takes one word.
	One Shape = iota
	// Switch takes none, and has a "--no-" form.
	Switch
	// Many takes every word up to the next flag.
	Many
	// Object takes one JSON object, or is built from dotted flags.
	Object
	// optional takes one word if there is one.
	optional
)

// Value checks and stores a flag's value. The constructors take what their
// target holds as the default that the help text shows.
type Value struct {
	shape   Shape
	set     func(words []string) error
	initial string
	// onLoss, if set, hears of a mention that gives no value.
	onLoss func(how string)
}

// Watched is value for a flag whose loss is dangerous, such as a key. When the flag is
// named but comes out with no value, onLoss gets a sentence that says how.
func Watched(value Value, onLoss func(how string)) Value {
	value.onLoss = onLoss
	return value
}

func (v Value) lose(how string) {
	if v.onLoss != nil {
		v.onLoss(how)
	}
}

// Custom hands the value to set: "true" or "false" for a Switch, and for Many
// the words joined by commas. set may return a Notice.
func Custom(shape Shape, set func(word string) error) Value {
	return Value{shape: shape, set: func(words []string) error { return set(strings.Join(words, ",")) }}
}

func stored[T comparable](shape Shape, target *T, parse func(word string) (T, error)) Value {
	value := Custom(shape, func(word string) error {
		parsed, err := parse(word)
		if err == nil {
			*target = parsed
		}
		return err
	})
	if zero := *new(T); *target != zero {
		value.initial = fmt.Sprint(*target)
	}
	return value
}

// Bool is a switch.
func Bool(target *bool) Value {
	value := stored(Switch, target, ParseBool)
	if *target {
		value.initial = "on"
	}
	return value
}

// Off is a switch that turns its target off.
func Off(target *bool) Value {
	value := Custom(Switch, func(word string) error {
		*target = word != "true"
		return nil
	})
	if !*target {
		value.initial = "on"
	}
	return value
}

// Text is any one word.
func Text(target *string) Value {
	return stored(One, target, func(word string) (string, error) { return word, nil })
}

// OptionalText is Text for a flag that may also stand alone, to no effect.
func OptionalText(target *string) Value {
	value := Text(target)
	value.shape = optional
	return value
}

// Choice is one of the given words, in either case.
func Choice[T ~string](target *T, choices ...string) Value {
	return stored(One, target, func(word string) (T, error) {
		choice := strings.ToLower(strings.TrimSpace(word))
		if !slices.Contains(choices, choice) {
			return "", fmt.Errorf("%q is not supported; use one of %s", word, strings.Join(choices, ", "))
		}
		return T(choice), nil
	})
}

// Int is a whole number from least to most.
func Int[T int | int64 | uint64](target *T, least, most int64) Value {
	return stored(One, target, func(word string) (T, error) {
		number, err := IntWithin(word, least, most)
		return T(number), err
	})
}

// IntWithin is ParseInt for a number from least to most.
func IntWithin(word string, least, most int64) (int64, error) {
	number, err := ParseInt(word)
	if err == nil && (number < least || number > most) {
		err = fmt.Errorf("%d is out of range; use %d to %d", number, least, most)
	}
	return number, err
}

// Ints is whole numbers from least to most, between spaces or commas.
func Ints(target *[]int, least, most int64) Value {
	return Custom(Many, func(list string) error {
		var numbers []int
		for _, word := range strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(", []", r) }) {
			number, err := IntWithin(word, least, most)
			if err != nil {
				return err
			}
			numbers = append(numbers, int(number))
		}
		*target = numbers
		return nil
	})
}

// Float is a number from least to most. It may be "inf" if most is.
func Float(target *float64, least, most float64) Value {
	return stored(One, target, func(word string) (float64, error) { return FloatWithin(word, least, most) })
}

// FloatWithin is ParseFloat for a number from least to most.
func FloatWithin(word string, least, most float64) (float64, error) {
	if math.IsInf(most, 1) && strings.EqualFold(word, "inf") {
		return most, nil
	}
	number, err := ParseFloat(word)
	if err == nil && (number < least || number > most) {
		err = fmt.Errorf("%v is out of range; use %v to %v", number, least, most)
	}
	return number, err
}

// Seconds is a length of time of at least least.
func Seconds(target *time.Duration, least time.Duration) Value {
	value := stored(One, target, func(word string) (time.Duration, error) { return ParseSeconds(word, least) })
	value.initial = strconv.FormatFloat(target.Seconds(), 'f', -1, 64)
	return value
}

// ParseSeconds reads a number of seconds, with or without its "s".
func ParseSeconds(word string, least time.Duration) (time.Duration, error) {
	const mostSeconds = 1e9
	seconds, err := FloatWithin(strings.TrimSuffix(word, "s"), least.Seconds(), mostSeconds)
	return time.Duration(seconds * float64(time.Second)), err
}

// List is several words, or one JSON list of strings. Empty words are dropped.
func List(target *[]string) Value {
	return Value{shape: Many, initial: strings.Join(*target, " "), set: func(words []string) error {
		*target = slices.Clone(words)
		if len(words) == 1 && strings.HasPrefix(strings.TrimSpace(words[0]), "[") {
			if json.Unmarshal([]byte(words[0]), target) != nil {
				return errors.New(`write a list as words or as JSON in single quotes: '["a", "b"]'`)
			}
		}
		if !slices.Contains(*target, "") {
			return nil
		}
		*target = slices.DeleteFunc(*target, func(word string) bool { return word == "" })
		return Notice("has an empty value, which is dropped; is a shell variable unset?")
	}}
}

// Fields is a JSON object that set reads, or the "a=1,b=2" that older releases of
// vLLM took. Keys whose value is null are left out.
func Fields(set func(fields map[string]json.RawMessage) error) Value {
	return Custom(Object, func(word string) error {
		fields, err := parseObject(pairsAsJSON(word))
		if err != nil {
			return err
		}
		return set(fields)
	})
}

// JSON is a JSON object, kept as text.
func JSON(target *string) Value {
	return stored(Object, target, func(word string) (string, error) {
		_, err := parseObject(word)
		return strings.TrimPrefix(word, byteOrderMark), err
	})
}

// byteOrderMark opens a value that came from "$(cat file.json)" on a Windows file.
const byteOrderMark = "\uFEFF"

func parseObject(word string) (fields map[string]json.RawMessage, err error) {
	if err := json.Unmarshal([]byte(strings.TrimPrefix(word, byteOrderMark)), &fields); err != nil {
		return nil, fmt.Errorf(`%s is not a JSON object; write it in single quotes, as in '{"key": true}'`, word)
	}
	for key, value := range fields {
		if string(value) == "null" {
			delete(fields, key)
		}
	}
	return fields, nil
}

// Ignored accepts any value with a notice that gives the reason.
func Ignored(shape Shape, reason string) Value {
	return Custom(shape, func(string) error { return Notice("is ignored: " + reason) })
}

// Refused accepts only the harmless values, which ask for what happens anyway.
// Turning a switch off is harmless unless harmless names another value.
func Refused(shape Shape, reason string, harmless ...string) Value {
	if shape == Switch && harmless == nil {
		harmless = []string{"false"}
	}
	return Custom(shape, func(word string) error {
		if number, err := ParseInt(word); err == nil {
			word = strconv.FormatInt(number, 10)
		}
		if slices.Contains(harmless, word) {
			return Notice("is ignored: it asks for what troupe does anyway")
		}
		return errors.New("not supported: " + reason)
	})
}
