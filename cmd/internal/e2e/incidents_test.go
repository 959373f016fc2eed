package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/openai/openai-go/v3/option"

	"troupe/messages"
	"troupe/tracing/report"
)

const incidentFilesRoute = "/debug/incidents/files"

// waitIncidentFiles waits until the server lists so many, and returns them oldest first.
func (s *server) waitIncidentFiles(count int) (files []report.IncidentFile) {
	s.t.Helper()
	s.await(fmt.Sprint(count, " incidents have files"), func() bool {
		files = debugRoute[[]report.IncidentFile](s, incidentFilesRoute)
		return len(files) >= count
	})
	slices.Reverse(files)
	return files
}

// download saves an incident file, and returns its path.
func (s *server) download(file report.IncidentFile) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), file.Name)
	must(s.t, os.WriteFile(path, []byte(s.get(incidentFilesRoute+"/"+file.Name)), 0o600))
	return path
}

// replayWith runs troupe replay, and returns its output, the last line of that, and its exit code.
func replayWith(t testing.TB, program string, env []string, path string) (output, verdict string, code int) {
	t.Helper()
	command := exec.Command(program, "replay", path)
	command.Env = append(os.Environ(), env...)
	p := launchCommand(t, command)
	code = p.wait()
	output = strings.TrimSpace(p.log())
	return output, output[strings.LastIndexByte(output, '\n')+1:], code
}

func expectReplay(t testing.TB, path string, wantCode int, wanted ...string) {
	t.Helper()
	output, _, code := replayWith(t, binary, nil, path)
	lacks := func(part string) bool { return !strings.Contains(output, part) }
	if code != wantCode || slices.ContainsFunc(wanted, lacks) {
		t.Errorf("want exit code %d and %q, got %d:\n%s", wantCode, wanted, code, output)
	}
}

// unpackedIncidents returns the text of every file in a state folder's incidents.
func unpackedIncidents(t testing.TB, stateDir string) (texts []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(stateDir, "incidents", "*"))
	must(t, err)
	for _, path := range paths {
		packed, err := os.ReadFile(path)
		must(t, err)
		unpacker, err := gzip.NewReader(bytes.NewReader(packed))
		must(t, err)
		text, err := io.ReadAll(unpacker)
		must(t, err)
		texts = append(texts, string(text))
	}
	return texts
}

// notesWithoutIDs returns the text of the files that a dead server has left, but for its requests' ids.
func notesWithoutIDs(t testing.TB, stateDir string) (texts []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(stateDir, "running", "*"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no notes: %v", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		texts = append(texts, regexp.MustCompile(`"id":"[^"]*"`).ReplaceAllString(string(text), ""))
	}
	return texts
}

// openAs is open for a client that chooses its request's id.
func (s *server) openAs(id string, request body) *call {
	named := *s
	named.client.Chat.Completions.Options = append(slices.Clip(s.client.Chat.Completions.Options), option.WithHeader("X-Request-Id", id))
	return named.open(request)
}

func TestEveryIncidentLeavesAFileWithNothingPrivate(t *testing.T) {
	const secret = "xylophone"
	stateDir := filepath.Join(t.TempDir(), "state")
	flags := []string{
		"--state-dir", stateDir, "--api-key", secret + "-key", "--hf-token", secret + "-token", "--enable-fault-injection",
		`--default-chat-template-kwargs={"persona": "` + secret + `"}`, hostPages(64), speculation(2),
	}
	s := startModel(t, miniModel, []string{"OTEL_EXPORTER_OTLP_HEADERS=key=" + secret}, flags...)
	private := func(tokens int) body {
		return story(1, tokens).with(body{
			"messages": []body{{"role": "system", "content": secret}, {"role": "user", "content": filler(1, 60) + " Tell me a story."}},
			"stop":     []string{secret}, "cache_salt": secret, "user": secret,
		})
	}
	mishaps := []struct {
		cause  func()
		code   int
		wanted []string
	}{
		{func() { s.fault(messages.Fault{Target: messages.FaultRequest}) }, 0, []string{"of request scope", "Stack:", "Nothing to replay"}},
		{func() { s.fault(messages.Fault{Target: messages.FaultInvariant}) }, 1, []string{"recovered in", "the same fault: invariant "}},
		{func() { s.fault(messages.Fault{Target: messages.FaultScheduler}) }, 1, []string{"Stack:", "the same fault: panic: injected"}},
		{func() { s.kill(s.state().Workers[0], syscall.SIGABRT) }, 0, []string{"of worker scope", "The child's last output:", "SIGABRT"}},
	}
	var answers []reply
	for i, mishap := range mishaps {
		c := s.openAs(secret, private(300))
		s.waitTokens(20, c)
		mishap.cause()
		answers = append(answers, s.collect(c)...)
		wanted := append(mishap.wanted, "--api-key (hidden)", "Live requests (1)", "Last transitions")
		expectReplay(t, s.download(s.waitIncidentFiles(i + 1)[i]), mishap.code, wanted...)
	}
	if !regexp.MustCompile(`Recovered from an incident.*injected fault in the scheduler.*stack=.*scheduler`).MatchString(s.log()) {
		t.Error("the log lacks the stack of the recovered panic")
	}
	for _, name := range []string{"none", "..%2F..%2Fstate", "20200101T000000.000Z-abcd-1-engine.jsonl.gz"} {
		if status := s.status(incidentFilesRoute + "/" + name); status != http.StatusNotFound {
			t.Errorf("the file %s got status %d", name, status)
		}
	}
	stranger := *s
	stranger.apiKey = "wrong"
	for _, route := range []string{incidentFilesRoute, incidentFilesRoute + "/" + s.waitIncidentFiles(1)[0].Name} {
		if status := stranger.status(route); status != http.StatusUnauthorized {
			t.Errorf("with a wrong key, %s got status %d", route, status)
		}
	}

	s.dieUnder(syscall.SIGKILL, stateDir, secret, private(1500))
	notes := notesWithoutIDs(t, stateDir)
	next := start(t, "--state-dir", stateDir)
	next.waitIncidentFiles(len(mishaps) + 1)
	expectNothingPrivate(t, append(unpackedIncidents(t, stateDir), notes...), answers, secret, "Tell me")
	must(t, filepath.WalkDir(stateDir, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return nil
	}))
}

// expectNothingPrivate looks for some words, for any text or run of token ids of the
// answers, and for anything as long as a hash.
func expectNothingPrivate(t *testing.T, files []string, answers []reply, words ...string) {
	const run = 4
	var runs []string
	for _, answer := range answers {
		words = append(words, answer.Content[:16])
		for _, ids := range [][]int32{answer.PromptIDs, answer.IDs} {
			for at := range len(ids) - run {
				runs = append(runs, " "+strings.Trim(fmt.Sprint(ids[at:at+run]), "[]")+" ")
			}
		}
	}
	hash := regexp.MustCompile(`[0-9a-f]{41,}|[A-Za-z0-9+/]{43}=|(\d+[ ,]){31}\d+`)
	for _, text := range files {
		numbers := regexp.MustCompile(`[ ,\[\]]+`).ReplaceAllString(text, " ")
		for _, part := range slices.Concat(words, runs) {
			if strings.Contains(text, part) || strings.Contains(numbers, part) {
				t.Errorf("a file has %q", part)
			}
		}
		// These two lists have no tokens, but may be as long as a hash.
		rest := regexp.MustCompile(`"(bursts|names)":\[[-\d,]*\]`).ReplaceAllString(text, "")
		if found := hash.FindString(rest); found != "" {
			t.Errorf("a file has %s", found)
		}
	}
}

// dieUnder sends the front a fatal signal, once its notes have a live request with this id.
func (s *server) dieUnder(signal syscall.Signal, stateDir, id string, request body) {
	s.t.Helper()
	c := s.openAs(id+"-last", request)
	s.waitTokens(1, c)
	s.await("the notes have the request", func() bool {
		paths, _ := filepath.Glob(filepath.Join(stateDir, "running", "*.notes")) // The pattern is well formed.
		return slices.ContainsFunc(paths, func(path string) bool {
			notes, _ := os.ReadFile(path) // It may just have been replaced.
			return bytes.Contains(notes, []byte(id+"-last"))
		})
	})
	s.signal(signal)
	if s.wait() == 2 {
		s.t.Errorf("after %s the exit code is that of a mistake in the flags, so systemd would not restart the server", signal)
	}
	c.wait()
}

func TestTheNextStartReportsAServerThatDied(t *testing.T) {
	const died = "an earlier server died"
	stateDir := t.TempDir()
	neighbor := start(t, "--state-dir", stateDir)
	s := start(t, "--state-dir", stateDir)
	deaths := []struct {
		signal syscall.Signal
		wanted []string
	}{
		{syscall.SIGKILL, []string{"Cause:    it was killed"}},
		{syscall.SIGABRT, []string{"Cause:    SIGABRT", "Stack:", "goroutine "}},
	}
	for i, death := range deaths {
		s.chat(story(0, 2))
		s.dieUnder(death.signal, stateDir, "victim", story(0, 1500))
		s = start(t, "--state-dir", stateDir)
		files := s.waitIncidentFiles(i + 1)
		if file := files[i]; len(files) != i+1 || file.Scope != "front" || file.ThisRun {
			t.Errorf("after %s the files are %+v", death.signal, files)
		}
		s.await("the log tells of it", func() bool { return strings.Contains(s.log(), died) })
		if !strings.Contains(s.log(), "live_requests=1 request_ids=chatcmpl-victim-last ") {
			t.Errorf("after %s the log does not name the live request", death.signal)
		}
		expectReplay(t, s.download(files[i]), 0, append(death.wanted, "The server died", "Live requests (1)", "request 2: ", "--device ")...)
	}
	s.finish()
	neighbor.finish()
	if left, _ := os.ReadDir(filepath.Join(stateDir, "running")); len(left) > 0 || strings.Contains(neighbor.log(), died) {
		t.Errorf("servers that stopped left %v, or one that lived was taken for dead", left)
	}
}

func TestAServerThatGivesUpWritesItsLastIncident(t *testing.T) {
	stateDir := t.TempDir()
	s := start(t, "--state-dir", stateDir, "--enable-fault-injection", "--max-restarts=0")
	// The server may be gone before it has answered.
	_, _, _ = s.send(http.MethodPost, "/debug/fault", `{"target": "scheduler"}`)
	s.wait()
	paths, err := filepath.Glob(filepath.Join(stateDir, "*", "*"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("the state folder has %v: %v", paths, err)
	}
	expectReplay(t, paths[0], 1, "the engine gave up", "the same fault")
}

func TestAStateFolderThatCannotBeWrittenCostsAWarning(t *testing.T) {
	inTheWay := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(inTheWay, nil, 0o600))
	s := start(t, "--state-dir", inTheWay, "--enable-fault-injection")
	c := s.open(story(0, 200))
	s.waitTokens(5, c)
	s.fault(messages.Fault{Target: messages.FaultScheduler})
	s.collect(c)
	s.await("the log warns", func() bool { return strings.Contains(s.log(), "an incident file is lost") })

	must(t, os.Remove(inTheWay))
	s.fault(messages.Fault{Target: messages.FaultScheduler})
	s.waitIncidentFiles(1)
}

func TestReplayRefusesWhatIsNoIncidentFile(t *testing.T) {
	whole, err := os.ReadFile(filepath.Join(root, "cmd/internal/incident/testdata/version-1.jsonl.gz"))
	must(t, err)
	folder := t.TempDir()
	cut := filepath.Join(folder, "cut")
	must(t, os.WriteFile(cut, whole[:len(whole)/2], 0o600))
	expectReplay(t, cut, 2, cut+" is truncated")
	expectReplay(t, filepath.Join(root, "README.md"), 2, "README.md is not an incident file")
	expectReplay(t, folder, 2, "is a folder")
	expectReplay(t, filepath.Join(folder, "none"), 2, "no such file")
}

func TestReplayGivesUpOnAFileThatAsksTooMuch(t *testing.T) {
	// This recording begins 10,000 epochs, each with millions of pages.
	const content = `{"format":"troupe incident","version":1}{"cause":"a riddle","recorded":true}{"version":1,"cache":{"Ranks":1,` +
		`"Layout":{"PageBytes":1,"PagesPerBlock":[1,0]},"Pages":[4000000,0],"MaxStepTokens":1,"MaxStepRows":1},"cues":[%s{"cue":"start-cache"}]}`
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, fmt.Appendf(nil, content, strings.Repeat(`{"cue":"start-cache"},`, 10_000)), 0o600))
	for flag, value := range map[string]string{"--timeout": "0.1", "--max-memory": "0.02"} {
		p := launchCommand(t, exec.Command(binary, "replay", path, flag, value))
		if code := p.wait(); code != 2 || !strings.Contains(p.log(), "raise "+flag) {
			t.Errorf("with %s, exit code %d:\n%s", flag, code, p.log())
		}
	}
}
