package settings

import "path/filepath"

// resolveStateDir follows the XDG base directories, which ignore a relative path. With no
// home it leaves the setting empty.
func (s *Settings) resolveStateDir(environment Environment) {
	stateHome, _ := environment("XDG_STATE_HOME")
	home, _ := environment("HOME")
	switch {
	case s.StateDir != "":
	case filepath.IsAbs(stateHome):
		s.StateDir = filepath.Join(stateHome, "troupe")
	case filepath.IsAbs(home):
		s.StateDir = filepath.Join(home, ".local", "state", "troupe")
	}
}
