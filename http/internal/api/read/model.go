package read

import (
	"net/http"
	"slices"
	"strings"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

// ModelName refuses a body that names another model than the service's.
func ModelName(s *generate.Service, body *wire.Field) error {
	if name := body.Get("model").Text(); name != "" && !slices.Contains(s.Names, name) {
		return UnknownModel(s, name)
	}
	return body.Err()
}

// UnknownModel returns the error for a name that is not served.
func UnknownModel(s *generate.Service, name string) error {
	return wire.Errorf(http.StatusNotFound, "model", "The model `%.200s` does not exist; set model to %s", name, strings.Join(s.Names, " or "))
}
