package planted

import "testing"

// This is the quick check after a change to the engine. Package sim builds and runs the bugs.
func TestEveryEditFitsTheSource(t *testing.T) {
	if len(editedSources(t)) == 0 {
		t.Error("no source was edited")
	}
}
