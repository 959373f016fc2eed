package generate

import (
	"fmt"
	"strconv"

	"troupe/http/internal/jsonvalue"
	"troupe/messages"
)

// Bounds that keep the sampler's float32 arithmetic finite.
const (
	lowestTemperature = 0.01
	smallestFactor    = 1e-6
	largestFactor     = 1e6
)

// Numbers has settings by name: a request's, or those of a generation config. It
// keeps its first mistake, and gives unset for a setting that is absent or wrong.
type Numbers interface {
	// Float returns a number from low to high.
	Float(name string, unset, low, high float64) float64
	// Int returns a whole number of at least low.
	Int(name string, unset, low int) int
	// Fail records a mistake. The message continues a sentence that starts with name.
	Fail(name, message string)
}

// Distribution returns the model's default sampling, changed by a request's numbers.
func (m *Model) Distribution(numbers Numbers) messages.Sampling {
	return m.readDistribution(numbers, m.defaults.sampling)
}

// readDistribution reads the settings that both a request and a generation config may give.
func (m *Model) readDistribution(numbers Numbers, s messages.Sampling) messages.Sampling {
	temperature := numbers.Float("temperature", float64(s.Temperature), 0, largestFactor)
	if temperature > 0 {
		temperature = max(temperature, lowestTemperature)
	}
	s.Temperature = float32(temperature)
	topP := numbers.Float("top_p", float64(s.TopP), 0, 1)
	if topP == 0 {
		numbers.Fail("top_p", "must be above 0; for the likeliest token, set temperature to 0")
	}
	s.TopP = float32(max(topP, smallestFactor))
	s.MinP = float32(numbers.Float("min_p", float64(s.MinP), 0, 1))
	s.RepetitionPenalty = float32(numbers.Float("repetition_penalty", float64(s.RepetitionPenalty), smallestFactor, largestFactor))
	s.TopK = numbers.Int("top_k", s.TopK, -1)
	if s.TopK < 0 || s.TopK >= m.VocabularySize() {
		s.TopK = 0
	}
	return s
}

// configNumbers is a generation config as [Numbers]. A number may be in quotes.
type configNumbers struct {
	// config is the JSON object.
	config jsonvalue.Value
	// err is the first mistake, or nil.
	err error
}

func (n *configNumbers) number(name string) jsonvalue.Value {
	value := n.config.Get(name)
	if unquoted, err := jsonvalue.Parse([]byte(value.Text())); err == nil {
		return unquoted
	}
	return value
}

func (n *configNumbers) Float(name string, unset, low, high float64) float64 {
	value := n.number(name)
	if x, ok := value.Float(); ok && x >= low && x <= high {
		return x
	}
	if !value.IsNull() {
		n.Fail(name, fmt.Sprintf("must be from %s to %.0f, not %.40s", strconv.FormatFloat(low, 'f', -1, 64), high, value))
	}
	return unset
}

func (n *configNumbers) Int(name string, unset, low int) int {
	value := n.number(name)
	if whole, ok := value.Int(); ok && whole >= low {
		return whole
	}
	if !value.IsNull() {
		n.Fail(name, fmt.Sprintf("must be a whole number of at least %d, not %.40s", low, value))
	}
	return unset
}

func (n *configNumbers) Fail(name, message string) {
	if n.err == nil {
		n.err = fmt.Errorf("%s %s", name, message)
	}
}
