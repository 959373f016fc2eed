package planted

import (
	"path"
	"slices"
	"strings"
)

// schedulerAndCache has the folders of their code. The layout says where a window begins.
var schedulerAndCache = []string{"scheduler", "cache", "blockgroup", "chain", "transfer", "catalog", "../../messages"}

// ViolationsOfSchedulerAndCache returns the bugs that lie in those two, and that the
// checker stops. So each makes an incident, which a replay should reach.
func ViolationsOfSchedulerAndCache() []Bug {
	elsewhere := func(e edit) bool { return !slices.Contains(schedulerAndCache, path.Dir(e.file)) }
	return slices.DeleteFunc(slices.Clone(Bugs), func(b Bug) bool {
		return !strings.HasPrefix(b.Report, "invariant ") || slices.ContainsFunc(b.edits, elsewhere)
	})
}
