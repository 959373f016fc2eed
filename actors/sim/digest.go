package sim

import (
	"encoding/binary"
	"math"
	"reflect"
	"time"

	"troupe/messages"
	"troupe/tracing"
)

// digest is a running hash of records. It walks their details by reflection, so a
// new field or detail is covered with no change here.
type digest uint64

func (d *digest) add(value uint64) { *d = digest(mix(uint64(*d), value)) }

func (d *digest) addRecord(record *tracing.Record) {
	d.add(uint64(record.Time.UnixNano()))
	d.add(record.Epoch)
	d.add(record.ID)
	addBytes(d, record.Actor)
	addBytes(d, record.From)
	addBytes(d, record.Event)
	addBytes(d, record.To)
	if record.Detail != nil {
		detail := reflect.ValueOf(record.Detail).Elem()
		addBytes(d, detail.Type().Name())
		d.addValue(detail)
	}
}

func addBytes[T ~string | ~[]byte](d *digest, text T) {
	d.add(uint64(len(text)))
	for len(text) > 0 {
		var word [8]byte
		text = text[copy(word[:], text):]
		d.add(binary.LittleEndian.Uint64(word[:]))
	}
}

func (d *digest) addTokens(tokens []int32) {
	d.add(uint64(len(tokens)))
	for _, token := range tokens {
		d.add(uint64(token))
	}
}

// addValue adds a value that is reached through a pointer.
func (d *digest) addValue(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		if v.Bool() {
			d.add(1)
		} else {
			d.add(0)
		}
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		d.add(uint64(v.Int()))
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		d.add(v.Uint())
	case reflect.Float32, reflect.Float64:
		d.add(math.Float64bits(v.Float()))
	case reflect.String:
		addBytes(d, v.String())
	case reflect.Pointer:
		if v.IsNil() {
			d.add(0)
		} else {
			d.addValue(v.Elem())
		}
	case reflect.Slice, reflect.Array, reflect.Struct:
		if !d.addKnown(v) {
			d.addParts(v)
		}
	default:
		panic("the digest cannot read a " + v.Type().String())
	}
}

// addKnown adds the values that are too common to walk, or must not be walked.
func (d *digest) addKnown(v reflect.Value) bool {
	switch known := v.Addr().Interface().(type) {
	case *[]int32:
		d.addTokens(*known)
	case *[messages.BlockTokens]int32:
		d.addTokens(known[:])
	case *messages.Hash:
		addBytes(d, known[:])
	case *time.Time:
		d.add(uint64(known.UnixNano()))
	case *tracing.Incident:
		// Its stack has addresses, which differ from run to run. Its cause repeats its violation.
		d.add(known.Number)
		addBytes(d, known.Scope)
		addBytes(d, known.Cause)
	default:
		return false
	}
	return true
}

func (d *digest) addParts(v reflect.Value) {
	if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			d.addValue(v.Field(i))
		}
		return
	}
	d.add(uint64(v.Len()))
	for i := range v.Len() {
		d.addValue(v.Index(i))
	}
}
