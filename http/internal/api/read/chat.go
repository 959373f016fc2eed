package read

import (
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

// Chat reads the template's settings.
func Chat(body *wire.Field) *generate.Chat {
	chat := &generate.Chat{
		Variables:  body.Get("chat_template_kwargs").Object(),
		Template:   body.Get("chat_template").Text(),
		AddSpecial: body.Get("add_special_tokens").Bool(false),
		SoftTokens: body.Get("mm_processor_kwargs").Get("max_soft_tokens").Int(0, 1, 1<<20),
	}
	if documents := body.Get("documents"); documents.Set() {
		chat.Variables = chat.Variables.With("documents", documents.Value())
	}
	return chat
}

// Content sets the message's content from a string or a list of parts.
func Content(message *generate.Message, field *wire.Field, readPart func(*generate.Message, *wire.Field)) {
	switch {
	case field.Is(jsonvalue.Array):
		for part := range field.Items(generate.MaxParts) {
			if part.Is(jsonvalue.String) {
				TextPart(message, part)
			} else {
				readPart(message, part.Required())
			}
		}
		message.JoinThoughts()
	case field.Is(jsonvalue.String):
		message.Text = field.Text()
	case field.Set():
		field.Want("a string or a list of parts")
	}
}

// OpenAIPart adds a content part of chat or of the Responses API. Clients mix up
// their spellings, so both take all of them.
func OpenAIPart(message *generate.Message, part *wire.Field) {
	switch kind := part.Get("type").Text(); {
	case kind == "image_url" || kind == "input_image" || kind == "" && part.Get("image_url").Set():
		ImagePart(message, part.Get("image_url"))
	case kind == "image": // As transformers writes it.
		ImagePart(message, part.Get("url").Or(part.Get("image")))
	case kind == "text" || kind == "input_text" || kind == "output_text" || kind == "" && part.Get("text").Set():
		TextPart(message, part.Get("text"))
	case kind == "refusal":
		TextPart(message, part.Get("refusal"))
	case kind == "thinking":
		message.AddThought(part.Get("thinking").Text())
	default:
		RefusePart(part)
	}
}

// TextPart adds a text part. Some clients leave an empty text out.
func TextPart(message *generate.Message, text *wire.Field) {
	message.Parts = append(message.Parts, generate.Part{Text: text.Text()})
}

// ImagePart adds the image at a URL, which may be wrapped as {"url": ...}.
func ImagePart(message *generate.Message, url *wire.Field) {
	if url.Is(jsonvalue.Object) {
		url = url.Get("url")
	}
	message.Parts = append(message.Parts, generate.Part{ImageURL: url.Required().NotEmpty().Text()})
}

// RefusePart records that a content part has a type that no model here takes.
func RefusePart(part *wire.Field) {
	part.Fail("has the type %.40q; audio, video and files are not supported, so send text or images", part.Get("type").Required().Text())
}
