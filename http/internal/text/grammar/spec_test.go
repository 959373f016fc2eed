package grammar

import (
	"regexp"
	"strings"
	"testing"

	"troupe/http/internal/jsonvalue"
)

const (
	arithmetic = `# Left-recursive and ambiguous.
root ::= expr
expr ::= expr [-+*] expr
       | "(" expr ")" | number-literal
number-literal ::= [0-9]{1,3} ("." [0-9]+)?`
	larkQuery = `?start: select
select: "SELECT"i names ["WHERE" NAME "=" (INT | /'[a-z]*'/)] -> query
names: NAME ("," NAME)~0..2  // At most three.
NAME.2: ("a".."z")+
%import common (INT, WS)
%ignore WS`
	weatherTag = `{"structures": [{"begin": "<f=weather>", "schema": {"type": "integer"}, "end": "</f>"},
		{"begin": "<|tool_call>now", "end": "<tool_call|>"}], "triggers": ["<f=", "<|tool_call>"]}`
)

func TestTextSpecs(t *testing.T) {
	mini().check(t, []example{
		{Choice(texts("yes", "yes, but", "né", "")), texts("yes", "yes, but", "né", ""), texts("ye", "no", "yes,")},
		{Regex(`\d{3}-\w+(?i:é)?`), texts("123-a_", "000-xÉ"), texts("12-a", "123-a\n", " 123-a")},
		{Regex(`^(?=.*\d)[a-z\d\u00e9]{2,}$`), texts("é1"), texts("ab")},
		{EBNF(arithmetic), texts("1", "(1+2.5)*30-4", "1+1+1+1+1+1+1+1"), texts("", "1+", "(1", "1234")},
		{EBNF(`root ::= "(" root ")" root | ""`), texts("", "(()())()"), texts("(()", ")(")},
		{EBNF("\ufeffroot ::= a b a \"\\x41\\u00e9\\\"\" [^\"\\\\] .\r\na ::= b b\r\nb ::= \"x\"?"), texts("Aé\"世\n", "xxxxxAé\"zz"), texts("xxxxxxAé\"zz", `Aé""z`)},
		{EBNF(`root ::= "né" | "n" | "nè" | "" | "no" "w" | "no" "w" "!" | "no" [0-9] | "no" | "n" | "no"+ "."`),
			texts("né", "nè", "n", "", "now", "now!", "no7", "no", "nono."), texts("now7", "no!", "nono", "w", "nn")},
		{EBNF(larkQuery), texts("select a, b", "SELECT a WHERE b = 'x'", "SELECT a WHERE b=12"), texts("SELECT a,b,c,d", "SELECT a b")},
		{EBNF("answer: 'n' digit+ [unit]\ndigit: [0-9]\nunit: \"kg\""), texts("n12", "n1kg"), texts("n", "n1k")},
		{StructuralTag(parse(t, weatherTag)),
			texts("", "a < b <f", "so <<f=weather>3</f> and <|tool_call>now{}<tool_call|>."), texts("<f=other>", "<f=weather>x</f>", "<f=weather>3", "<|turn>")},
		{StructuralTag(parse(t, `{"format": {"type": "triggered_tags", "triggers": ["<a"], "at_least_one": true, "stop_after_first": true,
			"tags": [{"begin": "<a>", "content": {"type": "json_schema", "json_schema": {"type": "null"}}, "end": "</a>"}]}}`)),
			texts("<a>null</a>"), texts("", "x<a>null</a>", "<a>null</a>x")},
	})
}

func TestRegexOutputsMatch(t *testing.T) {
	m := mini()
	for _, pattern := range []string{`[\p{Greek}\x{7f0}-\x{10100}]{3}`, `(ab|a)*c?`, `[^a]{1,4}`, `(?i)straße\s\S`} {
		for seed := range uint64(30) {
			ids, _ := m.generate(t, m.compile(t, Regex(pattern)), seed, 1000)
			if !regexp.MustCompile(`^(` + pattern + `)$`).MatchString(m.bytesOf(ids)) {
				t.Errorf("%s gave %q", pattern, m.bytesOf(ids))
			}
		}
	}
}

func TestToolCalls(t *testing.T) {
	tools := []Tool{
		{Name: "get.weather", Parameters: parse(t, `{"properties": {"unit": {"enum": ["c", "f"]}, "City": {"type": "string"}, "days": {"items": {"type": "integer"}}}, "required": ["City"]}`)},
		{Name: "now"},
	}
	const (
		paris = `<|tool_call>call:get.weather{City:<|"|>Pa"r\is` + "\n" + `}<|"|>,days:[1,2],unit:<|"|>c<|"|>}<tool_call|>`
		now   = `<|tool_call>call:now{}<tool_call|>`
		oslo  = "<tool_call>\n{\"name\": \"get.weather\", \"arguments\": {\"unit\": \"c\", \"City\": \"Oslo\"}}\n</tool_call>"
	)
	mini().check(t, []example{
		{ToolCalls(Gemma4Calls, tools, true), texts(paris, now+paris),
			texts("", "Sure."+now, now+"Done.", strings.Replace(now, "now", "then", 1), strings.Replace(now, "{}", "{a:1}", 1),
				strings.Replace(now, "now", "get.weather", 1), strings.Replace(paris, "Pa", "<tool_call|>", 1))},
		{ToolCalls(Gemma4Calls, tools[:1], false), texts(paris), texts(now, paris+paris)},
		{ToolCalls(HermesCalls, tools, true), texts(oslo, oslo+"\n"+oslo), texts(strings.Replace(oslo, `"c"`, `"k"`, 1))},
	})
}

var (
	gemmaString = regexp.MustCompile(`(?s)<\|"\|>(.*?)<\|"\|>|[^{}\[\],:<]+:`)
	gemmaCall   = regexp.MustCompile(`(?s)^<\|tool_call>call:f(.*)<tool_call\|>$`)
)

func TestGemmaArgumentsAreValid(t *testing.T) {
	m := mini()
	for _, s := range testSchemas(t) {
		parameters := s.Value
		if parameters.Get("type").Text() != "object" {
			if strings.Contains(parameters.String(), `"$`) {
				continue // Its references and draft belong at the root.
			}
			parameters = parse(t, `{"properties": {"v": `+s.Value.String()+`}, "required": ["v"]}`)
		}
		c, validate := m.compile(t, ToolCalls(Gemma4Calls, []Tool{{Name: "f", Parameters: parameters}}, false)), validator(t, parameters)
		for seed := range uint64(5) {
			ids, stopped := m.generate(t, c, seed, 500)
			arguments := gemmaString.ReplaceAllStringFunc(gemmaCall.ReplaceAllString(m.bytesOf(ids), "$1"), func(piece string) string {
				if key, ok := strings.CutSuffix(piece, ":"); ok {
					return jsonvalue.NewString(key).String() + ":"
				}
				return jsonvalue.NewString(piece[len(gemmaQuote) : len(piece)-len(gemmaQuote)]).String()
			})
			if err := validate(arguments); stopped && err != nil {
				t.Errorf("%s gave %q: %v", s.Key, m.bytesOf(ids), err)
			}
		}
	}
}

func TestReasoningComesFirst(t *testing.T) {
	m := mini()
	answer := m.compile(t, Choice(texts("yes")))
	for _, c := range []struct {
		opened bool
		text   string
		want   bool
	}{
		{false, "yes", true},
		{false, "<|channel>thought\nno {<channel|>yes", true},
		{false, "<|channel>thought\nyes", false},
		{false, "<|channel><channel|>no", false},
		{false, "y<|channel><channel|>es", false},
		{true, "hm<channel|>yes", true},
		{true, "yes", false},
		{true, "<|tool_call><channel|>yes", false},
	} {
		if got := m.accepts(t, m.AfterReasoning(answer, Reasoning{Open: 100, Close: 101, Opened: c.opened}), c.text); got != c.want {
			t.Errorf("with the channel open %v, %q is accepted: %v", c.opened, c.text, got)
		}
	}
}

func FuzzEBNF(f *testing.F) {
	f.Add(arithmetic)
	f.Add(larkQuery)
	f.Fuzz(func(t *testing.T, source string) { fuzzSpec(t, EBNF(source)) })
}

func FuzzRegex(f *testing.F) {
	f.Add(`^(?!a)(?=.*\d)([^\s\u00e9]{2,5}|\p{L})$`)
	f.Add(`(?i)a[^]\S+?\Z`)
	f.Fuzz(func(t *testing.T, pattern string) { fuzzSpec(t, Regex(pattern)) })
}

func FuzzStructuralTag(f *testing.F) {
	f.Add(weatherTag)
	f.Fuzz(func(t *testing.T, text string) {
		if spec, err := jsonvalue.Parse([]byte(text)); err == nil {
			fuzzSpec(t, StructuralTag(spec))
		}
	})
}
