package media

import (
	"bytes"
	"encoding/binary"
)

// exifPrefix starts the block in a JPEG, and in some other files.
const exifPrefix = "Exif\x00\x00"

// orientation says how to turn stored pixels upright: mirror them, then swap
// rows for columns.
type orientation struct{ mirrorX, mirrorY, transpose bool }

// orientations is indexed by the value of EXIF's tag.
var orientations = map[uint32]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {transpose: true},
	6: {mirrorY: true, transpose: true},
	7: {mirrorX: true, mirrorY: true, transpose: true},
	8: {mirrorX: true, transpose: true},
}

// orientationOf reads an EXIF block. One that is missing or damaged leaves the image
// as stored.
func orientationOf(exif []byte) orientation {
	const orientationTag = 0x112
	return orientations[tagValue(bytes.TrimPrefix(exif, []byte(exifPrefix)), orientationTag)]
}

// tagValue returns a number from the first directory of a TIFF file, or 0 if it is not
// there. An EXIF block is such a file too.
func tagValue(data []byte, tag uint16) uint32 {
	const longType, entryBytes = 4, 12
	if len(data) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if data[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := int(order.Uint32(data[4:]))
	if directory+2 > len(data) {
		return 0
	}
	entries := data[directory+2:]
	for i := range min(int(order.Uint16(data[directory:])), len(entries)/entryBytes) {
		if entry := entries[i*entryBytes:]; order.Uint16(entry) == tag {
			if order.Uint16(entry[2:]) == longType {
				return order.Uint32(entry[8:])
			}
			return uint32(order.Uint16(entry[8:]))
		}
	}
	return 0
}
