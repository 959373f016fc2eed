package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// expectAnswers runs troupe with the given input, and matches all of its standard
// output against a pattern. It returns standard error.
func expectAnswers(t *testing.T, input string, args []string, code int, pattern string) string {
	t.Helper()
	var output, messages strings.Builder
	command := exec.CommandContext(t.Context(), binary, args...)
	command.Env = append(os.Environ(), "OPENAI_API_KEY=key")
	command.Stdin = strings.NewReader(input)
	command.Stdout = &output
	command.Stderr = &messages
	_ = command.Run() // The exit code is read from ProcessState.
	if got := command.ProcessState.ExitCode(); got != code || !regexp.MustCompile("^"+pattern+"$").MatchString(output.String()) {
		t.Errorf("%q: exit code %d and output %q, want %d and %q\n%s", args, got, &output, code, pattern, &messages)
	}
	return messages.String()
}

func expectWords(t testing.TB, text, words string) {
	t.Helper()
	if !strings.Contains(text, words) {
		t.Errorf("%q is missing from %.2000q", words, text)
	}
}

func TestChatAndCompleteCommands(t *testing.T) {
	s := start(t, "--api-key", "key", `--override-generation-config={"temperature":0}`)
	chat := []string{"chat", "--url", s.url + "/v1/"}
	const hello = "I am a small test model.\n"

	expectWords(t, expectAnswers(t, "", append(chat, "-q", "Hello"), 0, hello), "Using model: "+miniModel)
	expectAnswers(t, "", append(chat, "--quick=Hello", "--stats"), 0, hello+`TTFT: [0-9.]+ ms\nTPS: [0-9.]+ tokens/s \([1-9][0-9]* tokens\)\n`)
	expectAnswers(t, "", chat, 0, "")

	const fact = "The code for Ada is 4821."
	const question = "What is the code for Ada?"
	expectAnswers(t, question, append(chat, "--system-prompt", fact), 0, fact+"\n")
	// The first message is still there for the last, and the one that was refused is not.
	input := "\ufeff" + fact + "\r\n \r\n" + strings.Repeat("1", 9000) + "\r\n" + question + "\r\n"
	expectWords(t, expectAnswers(t, input, chat, 1, ".*\n"+fact+"\n"), "maximum context length")

	const prompt = "<|turn>user\nCount from 1 to 9.<turn|>\n<|turn>model\n<|channel>thought\n<channel|>"
	complete := []string{"complete", "--url", strings.TrimPrefix(s.url, "http://"), "--model-name", miniModel}
	expectAnswers(t, "", append(complete, "--max-tokens=4", "-q", prompt), 0, "1, 2\n")
	expectAnswers(t, "\ufeff1, 2, 3,\r\n7, 8,\r\n", append(complete, "--max-tokens=1", "--stats"), 0, `(?s)(.*\(1 tokens\)\n){2}`)

	expectWords(t, expectAnswers(t, "Hello", append(chat, "--api-key=wrong"), 1, ""), "401")
	expectWords(t, expectAnswers(t, "Hello", append(chat, "--model-name=other"), 1, ""), "does not exist")
	expectWords(t, expectAnswers(t, "", append(chat, "--max-tokens=1"), 2, ""), "--max-tokens")
}

func TestChatCommandShowsReasoning(t *testing.T) {
	s := start(t, "--reasoning-parser=gemma4", `--default-chat-template-kwargs={"enable_thinking":true}`, `--override-generation-config={"temperature":0}`)
	expectAnswers(t, "Count from 821 to 823.\n", []string{"chat", "--url", s.url}, 0, "<think>I start at 821 and stop at 823.</think>\n821, 822, 823.\n")
}
