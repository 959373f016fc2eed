package check

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// dump prints all that a checker can reach, so that two dumps of it differ if
// anything has changed.
func dump(c *Checker) string {
	d := &dumper{seen: map[uintptr]bool{}}
	d.print(reflect.ValueOf(c))
	return d.String()
}

type dumper struct {
	strings.Builder
	// seen has the pointers whose values have been printed.
	seen map[uintptr]bool
}

func (d *dumper) print(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		fmt.Fprintf(&d.Builder, "%x ", v.Pointer())
		if !v.IsNil() && !d.seen[v.Pointer()] {
			d.seen[v.Pointer()] = true
			d.print(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if name := v.Type().Field(i).Name; name == "accused" || name == "scratch" {
				// A refusal is meant to change the first, and the second is no part of the model.
				continue
			}
			fmt.Fprintf(&d.Builder, "\n%s: ", v.Type().Field(i).Name)
			d.print(v.Field(i))
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			d.print(v.Index(i))
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(keyText(a), keyText(b)) })
		for _, key := range keys {
			d.print(key)
			d.print(v.MapIndex(key))
		}
	default:
		fmt.Fprintf(&d.Builder, "%v ", v)
	}
}

func keyText(key reflect.Value) string {
	if key.Kind() == reflect.Pointer {
		return fmt.Sprint(key.Pointer())
	}
	return fmt.Sprint(key)
}
