package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestImageProcessorInItsOwnFile(t *testing.T) {
	withProcessor := func(nested []byte, own string) string {
		folder := editedModel(t, "processor_config.json", func([]byte) []byte { return nested })
		must(t, os.WriteFile(filepath.Join(folder, "preprocessor_config.json"), []byte(own), 0o666))
		return folder
	}
	// A square takes the largest square of soft tokens that its budget holds.
	for folder, want := range map[string]int{
		withProcessor(nil, `{"max_soft_tokens": 140}`):                                                    11 * 11,
		withProcessor([]byte(`{"image_seq_length": 70}`), `{"do_normalize": true, "image_std": 1}`):       16 * 16,
		withProcessor([]byte(`{"image_processor": {"max_soft_tokens": 70}}`), `{"max_soft_tokens": 140}`): 8 * 8,
	} {
		const imageToken = 2043
		tokens := startModel(t, folder, nil).tokensOf(body{"messages": askAboutSquare(t, 64, 64, red)["messages"]})
		if got := len(slices.DeleteFunc(tokens, func(token int32) bool { return token != imageToken })); got != want {
			t.Errorf("the image has %d tokens, want %d", got, want)
		}
	}

	for own, want := range map[string]string{
		`{"do_normalize": true, "image_mean": [0.5, 0.5, 0.5]}`: "do_normalize",
		`{"resample": 2}`:                              "resample",
		`{"do_resize": false}`:                         "do_resize",
		`{"rescale_factor": 1}`:                        "rescale_factor",
		`{"patch_size": 14, "pooling_kernel_size": 3}`: "patch_size",
	} {
		args := []string{"serve", withProcessor(nil, own), "--dry-run"}
		expectMistakes(t, nil, args, want)
		expectOutput(t, nil, append(args, "--language-model-only"), 0)
	}
}
