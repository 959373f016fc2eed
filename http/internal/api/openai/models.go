package openai

import (
	"time"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

// ModelList is the body of /v1/models.
type ModelList struct {
	Object string      `json:"object"`
	Data   []ModelCard `json:"data"`
}

// ModelCard describes the model under one of its names.
type ModelCard struct {
	ID          string       `json:"id"`
	Object      string       `json:"object"`
	Created     int64        `json:"created"`
	OwnedBy     string       `json:"owned_by"`
	Root        string       `json:"root"`
	Parent      *string      `json:"parent"`
	MaxModelLen int          `json:"max_model_len"`
	Permission  []permission `json:"permission"`
}

type permission struct {
	ID                 string  `json:"id"`
	Object             string  `json:"object"`
	Created            int64   `json:"created"`
	AllowCreateEngine  bool    `json:"allow_create_engine"`
	AllowSampling      bool    `json:"allow_sampling"`
	AllowLogprobs      bool    `json:"allow_logprobs"`
	AllowSearchIndices bool    `json:"allow_search_indices"`
	AllowView          bool    `json:"allow_view"`
	AllowFineTuning    bool    `json:"allow_fine_tuning"`
	Organization       string  `json:"organization"`
	Group              *string `json:"group"`
	IsBlocking         bool    `json:"is_blocking"`
}

// Models lists the model under each of its names. The owner is vLLM's word,
// by which some clients choose the fields that they send.
func Models(s *generate.Service, root string, started time.Time) ModelList {
	list := ModelList{Object: "list"}
	for _, name := range s.Names {
		list.Data = append(list.Data, ModelCard{
			ID: name, Object: "model", Created: started.Unix(), OwnedBy: "vllm", Root: root, MaxModelLen: s.ContextTokens,
			Permission: []permission{{
				ID: wire.NewID("modelperm-"), Object: "model_permission", Created: started.Unix(),
				AllowSampling: true, AllowLogprobs: true, AllowView: true, Organization: "*",
			}},
		})
	}
	return list
}
