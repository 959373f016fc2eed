package debugpage

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/labstack/echo/v4"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed script
	scriptFiles embed.FS

	// script is the files in one piece. The last one starts the page.
	script = joinScripts("dom", "words", "links", "overview", "charts", "incidents", "requests", "timeline", "poll")

	document = strings.NewReplacer(
		"<!--style-->", "<style>"+style+"</style>",
		"<!--script-->", "<script>"+script+"</script>").Replace(markup)
	// policy lets the browser run our script and style and nothing else.
	policy = fmt.Sprintf("default-src 'none'; connect-src 'self'; img-src data:; frame-ancestors 'none'; "+
		"style-src %s; script-src %s", digest(style), digest(script))
)

// Page sends the page with the given status: 200, or 401 for a browser that has
// yet to give the API key.
func Page(c echo.Context, status int) error {
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, policy)
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	return c.HTML(status, document)
}

func joinScripts(names ...string) string {
	parts := []string{`"use strict";`}
	for _, name := range names {
		source, err := scriptFiles.ReadFile("script/" + name + ".js")
		if err != nil {
			panic(err)
		}
		parts = append(parts, string(source))
	}
	return strings.Join(parts, "\n")
}

func digest(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
