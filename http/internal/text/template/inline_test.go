package template

import (
	"fmt"
	"strings"
	"testing"
)

func TestInlineReferences(t *testing.T) {
	const defs = `,"$defs":{"A":{"type":"object","properties":{"b":{"$ref":"#/$defs/B~1"}}},"B/":{"type":"string"}}}`
	const a = `"type":"object","properties":{"b":{"type":"string"}}`
	for schema, want := range map[string]string{
		`{"$ref":"#/$defs/A"` + defs:                                                `{` + a + `}`,
		`{"properties":{"$ref":{"$ref":"#/$defs/A"}}` + defs:                        `{"properties":{"$ref":{` + a + `}}}`,
		`{"anyOf":[{"items":{"$ref":"#/$defs/A"}},{"type":"null"}]` + defs:          `{"items":{` + a + `},"nullable":true}`,
		`{"oneOf":[{"$ref":"#/$defs/B~1"},{"type":"number"}]` + defs:                `{"oneOf":[{"type":"string"},{"type":"number"}]}`,
		`{"type":"array","items":{"$ref":"#"}}`:                                     `{"type":"array","items":{"type":"array"}}`,
		`{"anyOf":[{"type":"string"},{"type":"null"}],"const":{"$ref":"#"}}`:        "",
		`{"items":[{"$ref":"#/missing"},{"$ref":"other.json#/A"},{"$ref":7},true]}`: "",
	} {
		if want == "" {
			want = schema
		}
		if got, _ := InlineReferences(mustParse(schema), MaxInlinedBytes); got.String() != want {
			t.Errorf("%s\n got %s\nwant %s", schema, got, want)
		}
	}
}

func TestInliningIsBounded(t *testing.T) {
	// Each of these definitions refers to all of them.
	var properties, definitions []string
	for i := range 12 {
		properties = append(properties, fmt.Sprintf(`"p%d":{"$ref":"#/$defs/D%[1]d"}`, i))
	}
	object := `"type":"object","properties":{` + strings.Join(properties, ",") + `}`
	for i := range properties {
		definitions = append(definitions, fmt.Sprintf(`"D%d":{%s}`, i, object))
	}
	schema := mustParse(`{` + object + `,"$defs":{` + strings.Join(definitions, ",") + `}}`)
	for _, mostBytes := range []int{MaxInlinedBytes, 10_000} {
		got, added := InlineReferences(schema, mostBytes)
		if limit := min(mostBytes, maxInlineGrowth*schema.PrintedBytes()); added > limit || len(got.String()) > schema.PrintedBytes()+added {
			t.Errorf("%d bytes became %d, and %d were counted", len(schema.String()), len(got.String()), added)
		}
		if last := got.Get("properties").Get("p11"); len(last.Get("properties").Members()) != 12 {
			t.Errorf("within %d bytes the last property is %.200s", mostBytes, last)
		}
	}
}
