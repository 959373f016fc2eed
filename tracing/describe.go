package tracing

import (
	"fmt"
	"reflect"
	"strings"
)

// listedBlocks is how many block ids one line of text names.
const listedBlocks = 8

// Error names the invariant, the request and the blocks, on one line.
func (v *Violation) Error() string {
	text := fmt.Sprintf("invariant %d (%s) is broken: %s", v.Invariant, v.Name, v.Problem)
	if v.Request != 0 {
		text += fmt.Sprintf("; request %d", v.Request)
	}
	if len(v.Blocks) > 0 {
		text += "; blocks " + listBlocks(v.Blocks)
	}
	return text
}

// Report is Error followed by the History, one transition a line.
func (v *Violation) Report() string {
	lines := []string{v.Error()}
	for _, record := range v.History {
		lines = append(lines, record.String())
	}
	return strings.Join(lines, "\n  ")
}

// String gives the record on one line, without its time. It never shows a token.
func (r Record) String() string {
	text := fmt.Sprintf("epoch %d %s %d: %s", r.Epoch, r.Actor, r.ID, r.From)
	if r.Event != "" {
		text += fmt.Sprintf(" -%s-> %s", r.Event, r.To)
	}
	if r.Detail != nil {
		text += " " + describe(r.Detail)
	}
	return text
}

func describe(detail Detail) string {
	switch d := detail.(type) {
	case *Arrived:
		return fmt.Sprintf("Arrived{%q choice %d, %d prompt tokens}", d.RequestID, d.Choice, d.PromptTokens)
	case *Prompted:
		return "Prompted"
	case *Delivered:
		return "Delivered"
	case *Found:
		return fmt.Sprintf("Found{request %d}", d.Request)
	case *Incident:
		return fmt.Sprintf("Incident{%d, %s scope: %q}", d.Number, d.Scope, d.Cause)
	case *Planned:
		return fmt.Sprintf("Planned{step %d, generation %d}", d.Step.ID, d.Step.Generation)
	case *Masked:
		return fmt.Sprintf("Masked{step %d}", d.Masks.Step)
	case *Stepped:
		return fmt.Sprintf("Stepped{step %d, %d rows, %d tokens, lost %t}", d.Step, len(d.Kept), d.Tokens, d.Lost)
	case *Ordered:
		return fmt.Sprintf("Ordered{transfer %d to %s, request %d}", d.Copy.ID, d.Copy.To, d.Request)
	case *Blocks:
		return describeBlocks(d)
	}
	value := reflect.ValueOf(detail).Elem()
	return fmt.Sprintf("%s%+v", value.Type().Name(), value)
}

func describeBlocks(d *Blocks) string {
	ids := make([]BlockID, len(d.Blocks))
	for i := range d.Blocks {
		ids[i] = d.Blocks[i].ID
	}
	text := fmt.Sprintf("%s %s blocks %s", d.Tier, d.Group, listBlocks(ids))
	if d.Owner.Actor != "" {
		text += fmt.Sprintf(" for %s %d", d.Owner.Actor, d.Owner.ID)
	}
	return text
}

func listBlocks(ids []BlockID) string {
	if len(ids) <= listedBlocks {
		return fmt.Sprint(ids)
	}
	return fmt.Sprintf("%v and %d more", ids[:listedBlocks], len(ids)-listedBlocks)
}
