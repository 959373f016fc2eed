package server

import (
	"errors"
	"io/fs"
	"mime"
	"net/http"

	"github.com/labstack/echo/v4"

	"troupe/http/internal/api/wire"
	"troupe/tracing/report"
)

func (s *Server) listIncidentFiles(c echo.Context) error {
	if s.config.IncidentFiles == nil {
		return c.JSON(http.StatusOK, []report.IncidentFile{})
	}
	return c.JSON(http.StatusOK, s.config.IncidentFiles.List(c.Request().Context()))
}

var errNoIncidentFile = wire.Errorf(http.StatusNotFound, "", "no incident file has this name; /debug/incidents/files lists those that are kept")

func (s *Server) sendIncidentFile(c echo.Context) error {
	if s.config.IncidentFiles == nil {
		return errNoIncidentFile
	}
	name := c.Param("name")
	file, err := s.config.IncidentFiles.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return errNoIncidentFile
	}
	if err != nil {
		return wire.Errorf(http.StatusInternalServerError, "", "the incident file cannot be read: %v", err)
	}
	defer func() { _ = file.Close() }() // It was only read.
	c.Response().Header().Set(echo.HeaderContentDisposition, mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	return c.Stream(http.StatusOK, "application/gzip", file)
}
