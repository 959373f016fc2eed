package settings

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// hidden stands for a value that is secret, or that may be part of a prompt.
const hidden = "(hidden)"

// Effective returns the value in force of each flag, by name, after the config file, the
// environment and the defaults. A flag that is empty, or off as by default, is left out.
// The result has no key, token, password or text of a prompt, so it can go into a log or a
// bug report. It is complete once the back end and the model are known.
func (s *Settings) Effective() map[string]string {
	values := s.storedValues()
	for name, usual := range defaults().storedValues() {
		if usual == "on" && values[name] == "" {
			values[name] = "off"
		}
	}
	maps.Copy(values, s.derivedValues())
	hideSecrets(values)
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// storedValues reads each flag's target. A table takes what they hold now for its defaults.
func (s *Settings) storedValues() map[string]string {
	values := map[string]string{}
	for _, group := range s.command().Groups {
		for _, flag := range group.Flags {
			values[flag.Name] = flag.Default()
		}
	}
	return values
}

// derivedValues has the flags that have no single target, or that a later step settles.
func (s *Settings) derivedValues() map[string]string {
	setup := s.Setup()
	values := map[string]string{
		"max-model-len":                    "auto",
		"port":                             strconv.Itoa(s.Listen.Port),
		"max-logprobs":                     strconv.Itoa(s.Text.MaxLogprobs),
		"max-queued-requests":              strconv.Itoa(s.Engine.MaxQueuedRequests),
		"max-restarts":                     strconv.Itoa(s.Engine.MaxRestarts),
		"dtype":                            string(setup.Compute),
		"kv-cache-dtype":                   string(setup.KV),
		"tensor-parallel-size":             strconv.Itoa(setup.Ranks()),
		"device-ids":                       strings.ReplaceAll(strings.Trim(fmt.Sprint(setup.AllDevices()), "[]"), " ", ","),
		"kv-offloading-size":               fmt.Sprintf("%.6g", float64(setup.HostBytes)/(1<<30)),
		"limit-mm-per-prompt":              fmt.Sprintf(`{"image":%d}`, s.Text.MaxImages),
		"disable-access-log-for-endpoints": strings.Join(s.API.UnloggedPaths, ","),
	}
	if s.ContextTokens > 0 {
		values["max-model-len"] = strconv.Itoa(s.ContextTokens)
	}
	if setup.Deterministic {
		values["deterministic"] = "on"
	}
	if s.Device == CPU {
		values["gpu-memory-utilization"] = ""
		values["device-ids"] = ""
	}
	if s.Drafter.Name != "" {
		values["speculative-config"] = fmt.Sprintf(`{"method":"mtp","model":%q,"revision":%q,"num_speculative_tokens":%d}`,
			s.Drafter.Name, cmp.Or(s.Drafter.Revision, "main"), setup.DraftTokens)
	}
	if s.softTokens > 0 {
		values["mm-processor-kwargs"] = fmt.Sprintf(`{"max_soft_tokens":%d}`, s.softTokens)
	}
	if s.Text.CompactJSON || s.Text.FormatInReasoning {
		values["structured-outputs-config"] = fmt.Sprintf(`{"disable_any_whitespace":%t,"enable_in_reasoning":%t}`,
			s.Text.CompactJSON, s.Text.FormatInReasoning)
	}
	return values
}

// addressSecrets matches the user and password of an address, and its query.
var addressSecrets = regexp.MustCompile(`(?s)^(\w+://)?.*@|\?.*`)

func hideSecrets(values map[string]string) {
	for _, name := range []string{"api-key", "hf-token"} {
		if values[name] != "" {
			values[name] = hidden
		}
	}
	if strings.ContainsAny(values["chat-template"], "{\n") {
		values["chat-template"] = hidden
	}
	for _, name := range []string{"default-chat-template-kwargs", "override-generation-config"} {
		values[name] = hideText(values[name])
	}
	values["otlp-traces-endpoint"] = addressSecrets.ReplaceAllString(values["otlp-traces-endpoint"], "$1")
}

// hideText keeps only the switches and numbers of a JSON object.
func hideText(object string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(object), &fields) != nil {
		return ""
	}
	for key, value := range fields {
		if strings.Contains(string(value), `"`) {
			fields[key] = json.RawMessage(strconv.Quote(hidden))
		}
	}
	shown, _ := json.Marshal(fields) // Each value has just been parsed.
	return string(shown)
}
