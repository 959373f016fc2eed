package kvevents

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"strings"
)

// config is --kv-events-config.
type config struct {
	// Enable turns the events on.
	Enable bool `json:"enable_kv_cache_events"`
	// Publisher is "zmq", or "null" to turn them off again.
	Publisher string `json:"publisher"`
	// Endpoint is the address of the PUB socket.
	Endpoint string `json:"endpoint"`
	// ReplayEndpoint is that of the ROUTER socket, or empty.
	ReplayEndpoint string `json:"replay_endpoint"`
	// Topic is the first frame of each message.
	Topic string `json:"topic"`
	// BufferSteps is how many batches are kept for replay.
	BufferSteps count `json:"buffer_steps"`
	// HighWaterMark is how many batches a subscriber may lag.
	HighWaterMark count `json:"hwm"`
	// MaxQueueSize is how many events may wait to be encoded.
	MaxQueueSize count `json:"max_queue_size"`
	// ReplayTopic adds a topic frame to replies, which vLLM 0.21 does not send
	// and llm-d-router requires.
	ReplayTopic bool `json:"replay_topic"`

	// integerHashes sends the last eight bytes of a hash, as a number.
	integerHashes bool
	// engine is the data-parallel rank whose events these are.
	engine int
}

const configKeys = "enable_kv_cache_events, publisher, endpoint, replay_endpoint, replay_topic, topic, " +
	"buffer_steps, hwm and max_queue_size"

func parseConfig(text string) (config, error) {
	c := config{
		Endpoint: "tcp://*:5557", BufferSteps: 10_000, HighWaterMark: 100_000, MaxQueueSize: 100_000,
		integerHashes: strings.TrimSpace(os.Getenv("VLLM_KV_EVENTS_USE_INT_BLOCK_HASHES")) != "0",
	}
	text = cmp.Or(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")), "{}")
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&c)
	if err == nil && decoder.InputOffset() < int64(len(text)) {
		err = errors.New("there is text after the object")
	}
	if err != nil {
		return c, fmt.Errorf("%w; give one JSON object with any of %s", err, configKeys)
	}
	if c.Publisher != "" && c.Publisher != "zmq" && c.Publisher != "null" {
		return c, fmt.Errorf(`publisher %q is not supported; use "zmq", or "null" for none`, c.Publisher)
	}
	return c, nil
}

func (c config) enabled() bool { return c.Enable && c.Publisher != "null" }

// count is a whole number in any spelling. As in ZeroMQ, 0 means no limit.
type count int

func (c *count) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	value, err := strconv.ParseFloat(strings.Trim(string(data), `"`), 64)
	if err != nil || value < 0 || value != math.Trunc(value) {
		return fmt.Errorf("%s is not a whole number of 0 or more", data)
	}
	*c = cmp.Or(count(min(value, math.MaxInt32)), math.MaxInt32)
	return nil
}

// endpoint is a ZeroMQ address in Go's terms.
type endpoint struct {
	// network is "tcp" or "unix".
	network string
	// address is a host and port, or a path.
	address string
	// binds is vLLM's rule for a PUB socket: listen on a wildcard or a path, and
	// connect to anything else.
	binds bool
}

// endpointFor returns where an engine has the socket that the config puts at text. As in
// vLLM, its rank is added to the port. A path gets the ending _dp and the rank.
func endpointFor(text string, engine int) (endpoint, error) {
	at, err := parseEndpoint(text)
	if err != nil || engine == 0 {
		return at, err
	}
	if at.network == "unix" {
		at.address += "_dp" + strconv.Itoa(engine)
		return at, nil
	}
	// The address has just been parsed.
	host, digits, _ := net.SplitHostPort(at.address)
	port, _ := strconv.Atoi(digits)
	switch {
	case port == 0:
		// The system picks a free one.
	case port+engine > math.MaxUint16:
		return at, fmt.Errorf("%q leaves no port for engine %d, which adds its rank; use a lower port", text, engine)
	default:
		at.address = net.JoinHostPort(host, strconv.Itoa(port+engine))
	}
	return at, nil
}

func parseEndpoint(text string) (endpoint, error) {
	if path, ok := strings.CutPrefix(text, "ipc://"); ok && path != "" {
		return endpoint{"unix", path, true}, nil
	}
	address, ok := strings.CutPrefix(strings.TrimSuffix(text, "/"), "tcp://")
	host, port, err := net.SplitHostPort(address)
	if _, notPort := strconv.ParseUint(port, 10, 16); !ok || err != nil || notPort != nil {
		return endpoint{}, fmt.Errorf(
			"%q is not an endpoint; use tcp://*:PORT to listen, tcp://HOST:PORT to connect, or ipc://PATH", text)
	}
	return endpoint{"tcp", net.JoinHostPort(strings.TrimPrefix(host, "*"), port), strings.Contains(text, "*") || strings.Contains(text, "::")}, nil
}
