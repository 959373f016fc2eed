package template

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"troupe/http/internal/jsonvalue"
)

// endMark follows the last message's text, to show where the prompt is cut. A
// space follows it in turn, to show whether the template trims that text.
const endMark = "CONTINUE_FINAL_MESSAGE_TAG"

var errNothingToContinue = errors.New("continue_final_message needs a last message with text that the chat template keeps")

func (t *Template) renderContinued(ctx context.Context, chat Chat) (string, error) {
	messages := slices.Clone(chat.Messages.Items())
	if len(messages) == 0 {
		return "", errNothingToContinue
	}
	last := &messages[len(messages)-1]
	*last = last.With("content", marked(last.Get("content")))
	chat.Messages = jsonvalue.NewArray(messages...)
	prompt, err := t.render(ctx, chat)
	if err != nil {
		return "", err
	}
	switch cut := strings.LastIndex(prompt, endMark); {
	case cut < 0:
		return "", errNothingToContinue
	case strings.HasPrefix(prompt[cut:], endMark+" "):
		return prompt[:cut], nil
	default:
		return strings.TrimRightFunc(prompt[:cut], unicode.IsSpace), nil
	}
}

// marked returns content with endMark after its last text, if it has any.
func marked(content jsonvalue.Value) jsonvalue.Value {
	if content.Kind() == jsonvalue.String {
		return jsonvalue.NewString(content.Text() + endMark + " ")
	}
	parts := slices.Clone(content.Items())
	for i, part := range slices.Backward(parts) {
		if text, ok := part.Lookup("text"); ok {
			parts[i] = part.With("text", marked(text))
			return jsonvalue.NewArray(parts...)
		}
	}
	return content
}
