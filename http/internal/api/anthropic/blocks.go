package anthropic

import (
	"slices"
	"strings"

	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

// billingPrefix starts a block that Claude Code puts first. It is not meant for
// the model, and since it varies, it would make every prompt miss the cache.
const billingPrefix = "x-anthropic-billing-header"

func readSystem(field *wire.Field) string {
	var system generate.Message
	read.Content(&system, field, readTextOrImage)
	system.Parts = slices.DeleteFunc(system.Parts, func(part generate.Part) bool { return strings.HasPrefix(part.Text, billingPrefix) })
	if slices.ContainsFunc(system.Parts, func(part generate.Part) bool { return part.ImageURL != "" }) {
		field.Warn("left out images where only text is read", field.Path())
	}
	return system.PlainText()
}

// readMessage returns a tool message for each result in the message, then the
// message itself unless it held nothing else.
func readMessage(field *wire.Field, tools *toolbox) []generate.Message {
	var results []generate.Message
	message := generate.Message{Role: field.Get("role").Required().OneOf("user", "assistant", "system")}
	converted := false
	readPart := func(message *generate.Message, block *wire.Field) {
		kind := block.Get("type").Text()
		converted = converted || kind != "text" && kind != "image"
		readContentBlock(message, block, tools)
	}
	read.Content(&message, field.Get("content").Required(), func(message *generate.Message, block *wire.Field) {
		block.Accept("cache_control", "signature")
		switch kind := block.Get("type").Text(); {
		case kind == "thinking":
			message.AddThought(block.Get("thinking").Text())
		case kind == "redacted_thinking":
		case kind == "tool_use":
			message.Calls = append(message.Calls, read.Call(block.Get("id"), block.Get("name"), block.Get("input")))
		case kind == "tool_result":
			result := generate.Message{Role: "tool", CallID: block.Get("tool_use_id").Text()}
			read.Content(&result, block.Get("content"), readPart)
			results = append(results, result)
		case strings.HasSuffix(kind, "_tool_use") || strings.HasSuffix(kind, "_tool_result"):
			read.LeaveOutResult(block)
		default:
			readPart(message, block)
		}
	})
	if converted {
		message.Parts = joinTexts(message.Parts)
	}
	if len(results) > 0 && len(message.Parts) == 0 {
		return results
	}
	return append(results, message)
}

// readContentBlock reads a block that becomes text or an image.
func readContentBlock(message *generate.Message, block *wire.Field, tools *toolbox) {
	block.Accept("cache_control")
	switch block.Get("type").Text() {
	case "document":
		readDocument(message, block)
	case "search_result":
		addLine(message, block.Get("title").Text())
		addLine(message, block.Get("source").Text())
		readInnerContent(message, block.Get("content"))
	case "tool_reference":
		addLine(message, tools.readReference(block))
	case "tool_addition":
		addLine(message, tools.readChange(block, offered))
	case "tool_removal":
		addLine(message, tools.readChange(block, withdrawn))
	default:
		readTextOrImage(message, block)
	}
}

func readDocument(message *generate.Message, block *wire.Field) {
	addLine(message, block.Get("title").Text())
	addLine(message, block.Get("context").Text())
	source := block.Get("source").Required()
	source.Accept("media_type")
	switch kind := source.Get("type").Required().Text(); kind {
	case "text":
		addLine(message, source.Get("data").Required().Text())
	case "content":
		readInnerContent(message, source.Get("content").Required())
	default:
		source.Fail(`has the type %.40q; PDFs and files are not supported, so send the document's text with the type "text"`, kind)
	}
}

// readInnerContent adds the text or the blocks that a block holds.
func readInnerContent(message *generate.Message, content *wire.Field) {
	var inner generate.Message
	read.Content(&inner, content, readTextOrImage)
	addLine(message, inner.Text)
	message.Parts = append(message.Parts, inner.Parts...)
}

// joinTexts makes one part of each run of texts, with a line for each. Templates trim
// parts and put nothing between them, so a title would run into its document.
func joinTexts(parts []generate.Part) (joined []generate.Part) {
	for len(parts) > 0 {
		end := slices.IndexFunc(parts, func(part generate.Part) bool { return part.ImageURL != "" })
		if end == 0 {
			joined = append(joined, parts[0])
			parts = parts[1:]
			continue
		}
		if end < 0 {
			end = len(parts)
		}
		joined = append(joined, generate.Part{Text: generate.Message{Parts: parts[:end]}.PlainText()})
		parts = parts[end:]
	}
	return joined
}

// addLine adds a text part, unless it would be empty.
func addLine(message *generate.Message, text string) {
	if text != "" {
		message.Parts = append(message.Parts, generate.Part{Text: text})
	}
}

func readTextOrImage(message *generate.Message, block *wire.Field) {
	block.Accept("cache_control")
	switch kind := block.Get("type").Required().Text(); kind {
	case "text":
		read.TextPart(message, block.Get("text"))
	case "image":
		source := block.Get("source").Required()
		if source.Get("type").OneOf("base64", "url") == "url" {
			read.ImagePart(message, source.Get("url"))
			return
		}
		url := "data:" + source.Get("media_type").Text() + ";base64," + source.Get("data").Required().Text()
		message.Parts = append(message.Parts, generate.Part{ImageURL: url})
	default:
		block.Fail("has the type %.40q, which is not supported there; send text or an image", kind)
	}
}
