package responses

import (
	"slices"
	"strings"

	"troupe/http/internal/api/customtool"
	"troupe/http/internal/api/read"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

// hostedItemTypes record what a hosted tool did in a conversation that began elsewhere.
var hostedItemTypes = []string{
	"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
	"mcp_list_tools", "mcp_call", "mcp_approval_request", "mcp_approval_response",
}

// readItem adds an item to the chat. The reasoning, text and calls of one turn
// come as separate items, and templates want them as one message.
func readItem(chat *generate.Chat, tools *toolbox, item *wire.Field) {
	item.Accept("id", "status")
	if kind := item.Get("type").Text(); slices.Contains(hostedItemTypes, kind) || kind == searchCall && !runsOnClient(item) {
		read.LeaveOutResult(item)
		return
	}
	switch item.Get("type").OneOf("message", "reasoning", functionCall, "function_call_output",
		customCall, "custom_tool_call_output", searchCall, "tool_search_output", "additional_tools", "item_reference") {
	case "message":
		readMessage(chat, item)
	case "reasoning":
		chat.Messages = append(chat.Messages, generate.Message{Role: "assistant", Reasoning: readReasoning(item)})
	case functionCall:
		call := read.Call(item.Get("call_id"), item.Get("name"), item.Get("arguments"))
		call.Name = readFlatName(item)
		addCall(chat, call)
	case customCall:
		addCall(chat, generate.Call{ID: item.Get("call_id").Text(), Name: readFlatName(item), Arguments: customtool.ReadArguments(item)})
	case "function_call_output", "custom_tool_call_output":
		result := generate.Message{Role: "tool", CallID: item.Get("call_id").Text()}
		read.Content(&result, item.Get("output"), readPart)
		chat.Messages = append(chat.Messages, result)
	case searchCall:
		addCall(chat, read.Call(item.Get("call_id"), item.Replaced(jsonvalue.NewString(searchName)), item.Get("arguments")))
	case "tool_search_output":
		readSearchOutput(chat, tools, item)
	case "additional_tools":
		item.Accept("role")
		tools.read(chat, item.Get("tools"))
	}
}

// readSearchOutput offers the tools that a search found. If the model made that search,
// it is told their names.
func readSearchOutput(chat *generate.Chat, tools *toolbox, item *wire.Field) {
	tools.read(chat, item.Get("tools"))
	if !runsOnClient(item) {
		return
	}
	var names []string
	for _, found := range item.Get("tools").Value().Items() {
		if found.Get("type").Text() != "namespace" {
			names = append(names, found.Get("name").Text())
		}
		for _, member := range found.Get("tools").Items() {
			names = append(names, member.Get("name").Text())
		}
	}
	text := "No tool was found."
	if len(names) > 0 {
		text = "These tools are now available: " + strings.Join(names, ", ")
	}
	chat.Messages = append(chat.Messages, generate.Message{Role: "tool", CallID: item.Get("call_id").Text(), Text: text})
}

func readMessage(chat *generate.Chat, item *wire.Field) {
	message := generate.Message{Role: item.Get("role").Required().NotEmpty().Text()}
	read.Content(&message, item.Get("content"), readPart)
	if turn := openTurn(chat); turn != nil && message.Role == "assistant" && turn.PlainText() == "" {
		turn.Text = message.Text
		turn.Parts = message.Parts
		return
	}
	chat.Messages = append(chat.Messages, message)
}

func readPart(message *generate.Message, part *wire.Field) {
	part.Accept("annotations", "logprobs")
	read.OpenAIPart(message, part)
}

func addCall(chat *generate.Chat, call generate.Call) {
	if openTurn(chat) == nil {
		chat.Messages = append(chat.Messages, generate.Message{Role: "assistant"})
	}
	turn := openTurn(chat)
	turn.Calls = append(turn.Calls, call)
}

// openTurn returns the last message if it is the assistant's.
func openTurn(chat *generate.Chat) *generate.Message {
	if last := len(chat.Messages) - 1; last >= 0 && chat.Messages[last].Role == "assistant" {
		return &chat.Messages[last]
	}
	return nil
}

func readReasoning(item *wire.Field) string {
	parts := item.Get("content")
	if summary := item.Get("summary"); parts.Len() == 0 {
		parts = summary
	}
	var text strings.Builder
	for part := range parts.Items(generate.MaxParts) {
		part.Accept("type")
		text.WriteString(part.Get("text").Text())
	}
	return text.String()
}

// joinInstructions makes one system message of all the instructions that open a chat.
// Codex sends several. Templates take only the first as the system prompt, and
// refuse the others or give them a turn that the model has never seen.
func joinInstructions(chat *generate.Chat) {
	var texts []string
	for _, message := range chat.Messages {
		hasImage := slices.ContainsFunc(message.Parts, func(part generate.Part) bool { return part.ImageURL != "" })
		if hasImage || message.Role != "system" && message.Role != "developer" {
			break
		}
		texts = append(texts, message.PlainText())
	}
	if len(texts) > 1 {
		chat.Messages = slices.Replace(chat.Messages, 0, len(texts), generate.Message{Role: "system", Text: strings.Join(texts, "\n\n")})
	}
}
